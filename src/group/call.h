/*
 * One rank's part in a collective call: the transfers that it has under way.
 *
 * After a failure every function here does nothing, and vbi_coll_end() reports it. So an algorithm
 * reads straight through, and never passes on what it has not received.
 *
 * An algorithm touches data only through these functions, and never branches on it. So it can be
 * recorded as a schedule and run later.
 */
#pragma once

#include "group/signature.h"
#include "protocol/op.h"

enum {
    VBI_TRANSFERS_MAX = 64, /* each way; starting one more first waits for the oldest */
    VBI_ONE_MESSAGE_MAX =
        16 * 1024, /* more than this follows its signature in a message of its own */
};

struct vbi_transfer {
    int rank;
    bool is_receive, is_one_message;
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

struct vbi_coll {
    vb_group *group;
    int rank, size;
    vb_mem *mem;
    uint32_t timeout_ms;
    int64_t deadline;
    struct vbi_scratch *scratch;
    struct vbi_transfers sends, receives;
};

/* Check what every call has, and begin it. Gives a code if it is refused or the group is broken. */
int vbi_coll_begin(vb_group *group, struct vbi_signature signature, const vb_op *op,
                   struct vbi_coll **coll);

/* Wait for all its transfers, and give its outcome. */
int vbi_coll_end(struct vbi_coll *coll);

/* Start a transfer. Those between two ranks meet in order. */
void vbi_coll_send(struct vbi_coll *coll, int rank, const void *buf, size_t len);
void vbi_coll_recv(struct vbi_coll *coll, int rank, void *buf, size_t len);

/* Wait until no more than the @open newest receives are under way. False if the call has failed. */
bool vbi_coll_await_receives(struct vbi_coll *coll, unsigned open);

/* The same for sends. One that left at once is never under way. */
bool vbi_coll_await_sends(struct vbi_coll *coll, unsigned open);

/* The same for every transfer, after which all buffers are free. */
bool vbi_coll_await_all(struct vbi_coll *coll);

/* @out may be @a or @b. */
typedef void vbi_combine_fn(void *out, const void *a, const void *b, size_t count);

/* Work on buffers that no open transfer writes to. @to may equal @from, and either be NULL. */
void vbi_coll_copy(struct vbi_coll *coll, void *to, const void *from, size_t len);
void vbi_coll_combine(struct vbi_coll *coll, vbi_combine_fn *combine, void *out, const void *a,
                      const void *b, size_t count);

/* Fail the call for a reason of this rank's own, which is this thread's last failure. */
void vbi_coll_give_up(struct vbi_coll *coll);

/* Memory that lasts until the call ends, aligned for any type. NULL if the call has failed. */
uint8_t *vbi_coll_scratch(struct vbi_coll *coll, size_t len);
