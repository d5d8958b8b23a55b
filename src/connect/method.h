/* The connection methods, and the order in which an end prefers them. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* These numbers are on the wire. */
enum vbi_method_id {
    VBI_UDCM,
    VBI_RDMACM,
    VBI_OOB,
    VBI_METHODS, /* RDMA's, among which the user may choose. The other transports have one each. */
    VBI_BY_SHM = VBI_METHODS,
    VBI_BY_TCP,
    VBI_ALL_METHODS
};

extern const char *const vbi_method_names[VBI_ALL_METHODS];

struct vbi_methods {
    uint8_t listed[VBI_METHODS]; /* priorities from a list of wanted methods; else 0 */
    bool is_excluded[VBI_METHODS];
    bool wants_xrc; /* xoob was listed */
};

/* Narrow @methods by "a,b", in order of preference, or by "^a,b". NULL changes nothing. */
int vbi_methods_narrow(struct vbi_methods *methods, const char *text, bool has_xrc_queues);

/* 0 if it is excluded. A pair of ports uses the method that either end ranks highest. */
uint8_t vbi_method_priority(const struct vbi_methods *methods, enum vbi_method_id id, bool in_group,
                            bool has_xrc);
