/* A tap: a UD queue pair that is attached to one group, with its buffers. On the data path. */
#ifndef VBI_TAP_H
#define VBI_TAP_H

#include "multicast/ticket.h"
#include "transport/op.h"
#include "transport/station.h"

enum {
    VBI_GRH_BYTES = 40 /* come before the payload of every datagram */
};

struct vbi_tap;

struct vbi_tap_events {
    void (*received)(struct vbi_tap *tap, const struct ibv_wc *wc, const uint8_t *grh);
    void (*sent)(struct vbi_tap *tap);
    void (*failed)(struct vbi_tap *tap, int code); /* as vb_error() says */
};

struct vbi_tap_plan {
    const struct vbi_place *place;
    const struct vbi_tap_events *events;
    uint32_t buffers; /* to receive in, at most; 0 for a member that only sends */
    bool blocks_loopback;
};

struct vbi_tap {
    struct vbi_tap_plan plan; /* with the buffers that it got */
    struct vbi_engine *engine;
    struct vbi_cq *cq;
    struct ibv_qp *qp;
    struct vbi_region region;
    struct vbi_tap_slot *slots;
    uint32_t inline_bytes, posted, completed;

    struct vbi_grant grant;
    struct vbi_tap_route *routes; /* the newest first; sends may still use the others */
    bool is_attached;
};

/* Close it after a failure too. VB_ENOTSUP means that the card refuses to block loopback. */
int vbi_tap_open(struct vbi_tap *tap, struct vbi_engine *engine, const struct vbi_tap_plan *plan,
                 const struct vbi_grant *grant);

/* All zeros is a tap with nothing to close. It raises no event meanwhile. */
void vbi_tap_close(struct vbi_tap *tap);

/* Follow the group to where a new grant puts it. */
int vbi_tap_aim(struct vbi_tap *tap, const struct vbi_grant *grant);

/* Copy out one packet and post it. VB_EAGAIN, with no text, means to wait for `sent`. */
int vbi_tap_send(struct vbi_tap *tap, struct vbi_span *span, uint32_t len, uint32_t immediate);

static inline bool vbi_tap_is_idle(const struct vbi_tap *tap)
{
    return tap->posted == tap->completed;
}

#endif
