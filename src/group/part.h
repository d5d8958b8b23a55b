/*
 * One rank's part in a collective call: the transfers that it has under way.
 *
 * After a failure every function here does nothing, and vbi_part_end() reports it. So an algorithm
 * reads straight through, and never passes on what it has not received.
 */
#ifndef VBI_PART_H
#define VBI_PART_H

#include "group/signature.h"
#include "protocol/op.h"

enum {
    VBI_TRANSFERS_MAX = 64,     /* each way; starting one more first waits for the oldest */
    VBI_JOINED_MAX = 16 * 1024, /* more than this follows its signature in a message of its own */
};

struct vbi_transfer {
    int rank;
    bool is_receive, is_joined;
    uint64_t len;
    uint8_t head[VBI_SIGNATURE_BYTES];
    struct iovec parts[2];
    struct vbi_op first, second;
};

/* Counts are running totals within the call. */
struct vbi_transfers {
    unsigned started, retired;
    struct vbi_transfer at[VBI_TRANSFERS_MAX];
};

struct vbi_part {
    vb_group *group;
    int rank, size;
    vb_mem *mem;
    uint32_t timeout_ms;
    int64_t deadline;
    uint8_t *scratch;
    struct vbi_transfers sends, receives;
};

/* Check what every call has, and begin it. Gives a code if it is refused or the group is broken. */
int vbi_part_begin(vb_group *group, struct vbi_signature signature, const vb_op *op,
                   struct vbi_part **part);

/* Wait for all its transfers, and give its outcome. */
int vbi_part_end(struct vbi_part *part);

/* Start a transfer. Those between two ranks meet in order. */
void vbi_part_send(struct vbi_part *part, int rank, const void *buf, size_t len);
void vbi_part_recv(struct vbi_part *part, int rank, void *buf, size_t len);

/* Wait until no more than the @open newest receives are under way. False if the call has failed. */
bool vbi_part_await_receives(struct vbi_part *part, unsigned open);

/* The same for every transfer, after which all buffers are free. */
bool vbi_part_await_all(struct vbi_part *part);

/* Fail the call for a reason of this rank's own, which is this thread's last failure. */
void vbi_part_give_up(struct vbi_part *part);

/* Memory that lasts until the call ends, once a call. NULL if the call has failed. */
uint8_t *vbi_part_scratch(struct vbi_part *part, size_t len);

#endif
