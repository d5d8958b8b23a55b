/*
 * One rank's part in a collective call, as an algorithm sees it.
 *
 * After a failure every function here does nothing, and vbi_coll_end() reports it. So an algorithm
 * reads straight through, and never passes on what it has not received.
 *
 * An algorithm touches data only through these functions, and never branches on it. So it can be
 * recorded as a schedule and carried out later, and then no function here waits; see queue.h.
 * An interrupt starts that part way through a call, so no step may point into the stack.
 */
#pragma once

#include "group/schedule.h"

/* Check what every call has, and begin it. Gives a code if it is refused or the group is broken. */
int vbi_coll_begin(vb_group *group, struct vbi_signature signature, const vb_op *op,
                   struct vbi_coll **coll);

/* Name an argument that must be the same when an interrupted call is repeated. */
static inline void vbi_coll_note(struct vbi_coll *coll, uint64_t argument)
{
    coll->digest = (coll->digest + argument) * UINT64_C(0x9e3779b97f4a7c15);
}

/* Name a buffer of the program's that the call uses. */
static inline void vbi_coll_hold(struct vbi_coll *coll, const void *buf, size_t len)
{
    if (!buf || !len)
        return;
    vbi_coll_note(coll, (uintptr_t)buf);
    vbi_coll_note(coll, len);
    if (VBI_UNLIKELY(coll->schedule))
        vbi_schedule_add_buffer(coll->schedule, buf, len);
}

/* Give the outcome of a blocking call, or say whether an async one is accepted. */
int vbi_coll_end(struct vbi_coll *coll);

/* Start a transfer. Those between two ranks meet in order. */
void vbi_coll_send(struct vbi_coll *coll, int rank, const void *buf, size_t len);
void vbi_coll_recv(struct vbi_coll *coll, int rank, void *buf, size_t len);

/*
 * Receive an operand, and combine it with @other into @out: as it arrives if possible, and else
 * from
 * @buf when it is awaited. That waits for the earlier sends from @out.
 */
void vbi_coll_recv_operand(struct vbi_coll *coll, int rank, void *buf, size_t len,
                           vbi_combine_fn *combine, void *out, const void *other);

/* Wait until all but the @open newest receives have ended. False if the call has failed. */
bool vbi_coll_await_receives(struct vbi_coll *coll, unsigned open);

/* The same for sends. */
bool vbi_coll_await_sends(struct vbi_coll *coll, unsigned open);

/* Wait until at most @most receives are open, whichever they are. No buffer is yet ready to use. */
void vbi_coll_limit_receives(struct vbi_coll *coll, unsigned most);

/* Wait for every transfer, after which all buffers are free. */
bool vbi_coll_await_all(struct vbi_coll *coll);

/* Work on buffers that no open transfer writes to. @to may equal @from, and either be NULL. */
void vbi_coll_copy(struct vbi_coll *coll, void *to, const void *from, size_t len);
void vbi_coll_combine(struct vbi_coll *coll, vbi_combine_fn *combine, void *out, const void *a,
                      const void *b, size_t count);

/* Call @stage once the steps before it have been carried out, so that it may read their data. */
void vbi_coll_then(struct vbi_coll *coll, vbi_stage_fn *stage, void *buf, size_t len, int root);

/* In a stage: fail the call for a reason of this rank's own, this thread's last failure. */
void vbi_coll_give_up(struct vbi_coll *coll);

/* Memory that lasts until the call ends, aligned for any type. NULL if the call has failed. */
uint8_t *vbi_coll_scratch(struct vbi_coll *coll, size_t len);
