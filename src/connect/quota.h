/*
 * Shares the limits on incoming handshakes among the hosts that call.
 *
 * A caller is known by its source: the address that the kernel or the card reports for it, and
 * never one that its request names. One source may use all that is free. At the limit, the source
 * that holds most gives way to one that holds fewer.
 *
 * Handshakes over sockets have a second limit, so that they give way before descriptors run out.
 * For that, a source's callers with and without sockets count as two sources.
 */
#pragma once

#include "connect/agent.h"

enum {
    VBI_HANDSHAKES_MAX = 512
};

/* What one source holds. It lasts while it has references. */
struct vbi_quota {
    struct vbi_node node;
    uint64_t key;
    unsigned refs;
    bool uses_sockets;
    struct vbi_list slots; /* in use, oldest first */
    unsigned handshakes;   /* their number */
    unsigned discards;     /* links of its failed handshakes that the data path has yet to free */
};

/* The right to run one handshake. */
struct vbi_slot {
    struct vbi_quota *quota;
    struct vbi_node node; /* listed while it is in use */
};

/* Take a reference to the quota of @source: an IP address, a GID, or a LID padded with zeros. */
int vbi_quota_get(struct vbi_agent *agent, const uint8_t source[16], bool uses_sockets,
                  struct vbi_quota **quota);

/* NULL does nothing. */
void vbi_quota_drop(struct vbi_agent *agent, struct vbi_quota *quota);

/*
 * VB_EAGAIN if @quota may not begin another handshake. Otherwise *@victim is the slot that must be
 * given up first, or NULL if one is free.
 */
int vbi_quota_admit(const struct vbi_agent *agent, const struct vbi_quota *quota,
                    struct vbi_slot **victim);

/* Freeing a slot that is not in use does nothing. */
void vbi_quota_take_slot(struct vbi_agent *agent, struct vbi_slot *slot);
void vbi_quota_free_slot(struct vbi_agent *agent, struct vbi_slot *slot);
