/*
 * Opening the bytes of one transfer to its peer, for as long as the transfer lasts.
 *
 * The peer reaches them through a memory window on each rail, which works on that link alone.
 * Without windows, as under XRC, in read-only memory or across two parts of a region, they get a
 * registration of their own if they are long enough to pay for one and short enough for the card.
 * Otherwise no keys are offered. In a frame the keys are
 *
 *   address (8), then for each rail: the recipient's id for the link (4), rkey (4)
 *
 * Device memory has no windows, and takes long to register. So a sender never offers it, and writes
 * to the receiver's buffer. The region's own rkeys would open all of it, for as long as it lasts.
 *
 * Where reads open their sink to the peer, as on iWARP, the buffer of a receive or a get gets a
 * registration of its own by the same rule.
 */
#pragma once

#include "protocol/conn.h"

enum {
    VBI_KEYS_MAX_BYTES = 4 + 8 + 8 * VBI_RAILS_MAX /* with the far cards before them */
};

/*
 * Open @len bytes of @op, which lie in one piece at @bytes, and write their keys if there are any.
 * The peer may write them if @op is a receive, and else read. VB_EAGAIN waits for the card.
 */
int vbi_access_open(struct vbi_op *op, uint8_t *bytes, uint64_t len, bool may_stripe,
                    struct vbi_wire *out);

/* Write the @flags of an RTS or a CTS, and then the far cards of @op's buffer if it has any. */
void vbi_flags_write(const struct vbi_op *op, uint8_t flags, struct vbi_wire *out);

/* Read what follows those @flags: the far cards and the keys, if the frame has any. */
void vbi_keys_read(struct vbi_wire *in, uint8_t flags, struct vbi_remote *remote);

/* Post the invalidations of its windows. VB_EAGAIN waits for room. */
int vbi_access_invalidate(struct vbi_op *op);

/* Revoke the peer's access, by system calls if need be. No bind may still be in flight. */
void vbi_access_close(struct vbi_op *op);

/* Close the windows, and unpin the slices, on a rail that has stopped. */
void vbi_access_forget_rail(const struct vbi_rail *rail);

/* Set op->region to a registration into which the connection's cards can read, if there is one. */
void vbi_access_choose_sink(struct vbi_op *op);

/* Register all of a send's buffer on the main rail's card as op->region, if that can be done. */
void vbi_access_pin_source(struct vbi_op *op);

/* Part of a buffer that is registered on its own; see slices.h. */
struct vbi_slice {
    struct vbi_node node;
    uint64_t offset, len;
    bool has_key, is_posted;
    struct vbi_link_key key; /* with our own id for the link */
    uint64_t address, id;    /* of the sender's write */
    struct vbi_region own;   /* all zeros unless it is pinned */
};

/* Let @op have slices, until vbi_access_close() frees them. False if memory has run out. */
bool vbi_access_use_slices(struct vbi_op *op);

/* Its slices, oldest first; or NULL if it does not use them. */
struct vbi_list *vbi_access_slices(const struct vbi_op *op);

/* NULL if memory has run out. */
struct vbi_slice *vbi_slice_add(struct vbi_op *op, uint64_t offset, uint64_t len);
void vbi_slice_free(struct vbi_slice *slice);

/* Register @slice on @device, if the memlock can be spared. The peer may write to a receive's. */
bool vbi_slice_pin(const struct vbi_op *op, struct vbi_slice *slice, struct vbi_device *device);

/* Whether @rail can read into that registration. */
static inline bool vbi_access_has_sink(const struct vbi_op *op, const struct vbi_rail *rail)
{
    const struct vbi_device *device = rail->link->device;
    return op->access ? op->region->on[device->index].handle != NULL : !device->opens_read_sinks;
}
