/*
 * Datagrams: a UD queue pair with its buffers, for the control channel and for multicast.
 *
 * iWARP and some other cards have no UD, so there the same calls drive an RC queue pair.
 */
#pragma once

#include "transport/domain.h"

struct vbi_ud;

/* Where datagrams go. It is counted, since an address handle must outlive its sends. */
struct vbi_ud_address;

/* The events of one card's queue pairs, for a thread other than the data path. */
struct vbi_ud_channel;

struct vbi_datagram {
    const uint8_t *bytes;
    size_t len;
    uint8_t source_gid[16]; /* zeros if it had no GRH */
    uint32_t source_qpn, immediate;
    uint16_t source_lid;
    bool has_grh;
};

struct vbi_ud_events {
    void (*received)(void *owner, const struct vbi_datagram *datagram);
    /* Both may be NULL. Without `failed`, a failure only loses datagrams. */
    void (*sent)(void *owner);
    void (*failed)(void *owner, int code); /* as vb_error() says */
};

struct vbi_ud_plan {
    struct vbi_domain *domain;
    struct vbi_device *device;
    const struct vbi_path *path; /* only its port and partition count */
    uint32_t qkey;
    bool is_roce, is_rc, blocks_loopback;
    uint32_t receives, sends, short_sends; /* buffers; the short ones are among the sends */
    uint32_t max_len, max_inline;
    /* One of the two: the iface whose polls raise the events, or the channel that signals them. */
    struct vbi_iface *iface;
    struct vbi_ud_channel *channel;
    const struct vbi_ud_events *events;
    void *owner;
};

enum {
    VBI_UD_SHORT_LEN = 512
};

/* Lowers plan->receives to what the card takes. VB_ENOTSUP: it refuses to block loopback. */
int vbi_ud_open(struct vbi_ud_plan *plan, struct vbi_ud **ud);

/* NULL does nothing. It raises no event meanwhile. */
void vbi_ud_close(struct vbi_ud *ud);

uint32_t vbi_ud_qpn(const struct vbi_ud *ud);

/* Connect an RC queue pair, except on iWARP, where rdma_cm does. Both ends start at @psn. */
int vbi_ud_connect(struct vbi_ud *ud, const struct vbi_path *path, uint32_t peer_qpn, uint32_t psn);

/* Receive the packets of the multicast group that @path leads to, and of no other. */
int vbi_ud_attach(struct vbi_ud *ud, const struct vbi_path *path, const char *name);

int vbi_ud_address_create(const struct vbi_device *device, const struct vbi_path *path,
                          uint32_t qpn, uint32_t qkey, struct vbi_ud_address **address);
void vbi_ud_address_drop(struct vbi_ud_address *address); /* NULL does nothing. */

/* Copy one datagram and post it. VB_EAGAIN, with no text, if no buffer is free. RC has no @to. */
int vbi_ud_send(struct vbi_ud *ud, struct vbi_ud_address *to, const void *bytes, size_t len,
                const uint32_t *immediate);

bool vbi_ud_is_idle(const struct vbi_ud *ud);

/* The rest is for queue pairs that have a channel. */

int vbi_ud_channel_open(const struct vbi_device *device, struct vbi_ud_channel **channel, int *fd);
void vbi_ud_channel_close(struct vbi_ud_channel *channel); /* NULL does nothing. */

/* Take one event, and give the owner of its queue pair; NULL if there is none. */
void *vbi_ud_channel_take(struct vbi_ud_channel *channel);

/* Ask for the next event. False if the card refuses. */
bool vbi_ud_arm(struct vbi_ud *ud);

/* Handle what has arrived; and free the buffers of what has been sent. */
void vbi_ud_receive(struct vbi_ud *ud);
void vbi_ud_reap(struct vbi_ud *ud);

/* Whether the card has reported an error of the queue pair or of its completion queues. */
bool vbi_ud_has_failed(const struct vbi_ud *ud);

/* Make a failed UD queue pair work again, with the same number if that can be done. */
int vbi_ud_repair(struct vbi_ud **ud);
