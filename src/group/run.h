/*
 * The collective call that a group is carrying out: its transfers, and the watch on its partners.
 *
 * Nothing here blocks. call.c drives it for a blocking call, and queue.c for a recorded one. A
 * failure becomes the group's verdict; see failure_trace.h.
 *
 * Operations cost more than a short message does. So a send has none if it can leave at once, and
 * a blocking call holds its short receives back, and polls for their messages itself. It posts them
 * only when it has to wait in earnest.
 */
#pragma once

#include "group/group.h"
#include "group/pinned_scratch.h"
#include "protocol/callback.h"

/* For partners to hear a verdict and let go of our buffers. */
#define VBI_LINGER_NS (500 * VBI_MS)

enum {
    VBI_TRANSFERS_MAX = 64, /* each way; starting one more first waits for the oldest */
    VBI_ONE_MESSAGE_MAX =
        16 * 1024, /* more than this follows its signature in a message of its own */
};

/* @out may be @a or @b. */
typedef void vbi_combine_fn(void *out, const void *a, const void *b, size_t len);

/* What becomes of a message that is an operand: `out` is `other` combined with it. */
struct vbi_combination {
    vbi_combine_fn *combine;
    void *out;
    const void *other;
};

struct vbi_transfer {
    int rank;
    unsigned number; /* of those that were `asked` */
    bool is_receive, is_one_message;
    uint64_t len;
    uint8_t head[VBI_SIGNATURE_BYTES];
    struct iovec parts[2];
    struct vbi_combination owed; /* of a receive; `combine` is NULL if there is none to do */
    struct vbi_run *run;
    struct vbi_op first, second;
};

/* Counts are running totals within the call. */
struct vbi_transfers {
    unsigned asked; /* also those that ended at once, and were never started */
    unsigned started, retired;
    struct vbi_transfer at[VBI_TRANSFERS_MAX];
};

/* What a call's arguments and options ask for. */
struct vbi_run_terms {
    struct vbi_signature signature; /* but for its number */
    vb_mem *mem;
    uint32_t timeout_ms;
    int64_t deadline;
};

struct vbi_run {
    vb_group *group;
    vb_mem *mem;
    uint32_t timeout_ms;
    int64_t deadline;
    struct vbi_callback *callback; /* for the end of each operation; may be NULL */
    struct vbi_signature previous;
    unsigned held_back;                       /* the newest receives; all before them have ended */
    struct vbi_pinned_scratch pinned_scratch; /* lasts from call to call */
    struct vbi_transfers sends, receives;
};

static inline bool vbi_group_has_failed(const vb_group *group)
{
    return group->trace.verdict.fault;
}

/* Make it the group's next call. Clearing the trace's `is_in_call` ends it. */
static inline void vbi_run_begin(struct vbi_run *run, const struct vbi_run_terms *terms,
                                 struct vbi_callback *callback)
{
    struct vbi_trace *trace = &run->group->trace;
    run->mem = terms->mem;
    run->timeout_ms = terms->timeout_ms;
    run->deadline = terms->deadline;
    run->callback = callback;
    run->previous = trace->call;
    run->held_back = 0;
    run->sends.asked = run->sends.started = run->sends.retired = 0;
    run->receives.asked = run->receives.started = run->receives.retired = 0;
    trace->call = terms->signature;
    trace->call.number = run->previous.number + 1;
    trace->is_in_call = true;
    trace->overdue_ms = 0;
}

/* Start a transfer. Fewer than VBI_TRANSFERS_MAX of its kind must be under way. */
void vbi_run_send(struct vbi_run *run, int rank, const void *buf, size_t len);
void vbi_run_recv(struct vbi_run *run, int rank, void *buf, size_t len);

/* A receive whose message has been combined with @other into @out by the time that it is retired.
 */
void vbi_run_recv_operand(struct vbi_run *run, int rank, void *buf, size_t len,
                          vbi_combine_fn *combine, void *out, const void *other);

/* Poll once, for the oldest receive that is held back. True if anything happened. */
bool vbi_run_poll(struct vbi_run *run);

/* Post those that are held back. That must be done before the lock is given up. */
void vbi_run_post_receives(struct vbi_run *run);

/* Retire all but the @open newest. Gives the one that is still in the way, or NULL. */
const struct vbi_transfer *vbi_run_retire(struct vbi_run *run, struct vbi_transfers *transfers,
                                          unsigned open);

/* Whether vbi_run_retire() would find that @transfer has succeeded or failed. */
bool vbi_run_has_outcome(const struct vbi_run *run, const struct vbi_transfer *transfer);

/* How many receives have no outcome yet. */
unsigned vbi_run_count_receiving(struct vbi_run *run);

/* NULL once at most @most receives have none, whichever they are. Until then, one in the way. */
const struct vbi_transfer *vbi_run_limit_receives(struct vbi_run *run, unsigned most);

/* Judge the deadline and the partners that hold the call up, and if @asks, ask them again. */
void vbi_run_review(struct vbi_run *run, bool asks);

/* How long a call that makes no progress goes without a review. */
int64_t vbi_run_review_gap_ns(const struct vbi_run *run);

/* Undo the call. False if a partner may know of it. */
bool vbi_run_withdraw(struct vbi_run *run);

/* Take back each transfer that no partner has met. Repeat it until true: no buffer is in use. */
bool vbi_run_pause(struct vbi_run *run);

/* The bytes of the transfers under way. */
uint64_t vbi_run_open_bytes(struct vbi_run *run);

/* Start again what vbi_run_pause() took back, with the memory that @terms name. */
void vbi_run_resume(struct vbi_run *run, const struct vbi_run_terms *terms);

/* Once the verdict is spread: whether partners have yet to hear it, or to end our transfers. */
bool vbi_run_lingers(struct vbi_run *run);

/* Release the buffers of a failed call. If the card still holds one, that endpoint fails. */
void vbi_run_recall(struct vbi_run *run);
