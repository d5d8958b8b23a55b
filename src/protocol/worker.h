/*
 * The data path of one context: its transports, and the connections that have something to do.
 *
 * All of it belongs to the thread that holds `lock`; see waiters.h. Handlers of completions and
 * frames only change state and put a connection on one of these lists. progress.c then acts on the
 * lists.
 */
#pragma once

#include "base/interrupt.h"
#include "base/lock.h"
#include "base/path_tuning.h"
#include "protocol/bounce.h"

#include <sys/epoll.h>

struct vbi_conn;
struct vbi_worker;

/* How the data path reaches the layers above it. */
struct vbi_hooks {
    void (*signalled)(struct vbi_worker *worker); /* after vbi_worker_signal() */
    void (*link_lost)(struct vbi_conn *conn, const struct vbi_link *link);
    void (*revoke)(struct vbi_conn *conn); /* the transport's call, for every link made for it */
    void (*wants_rails)(struct vbi_conn *conn);
    /* Ask the peer which card serves a region's atomics, proposing @card; see atomic.h. */
    int (*claim_atomics)(struct vbi_conn *conn, uint64_t region, uint8_t card);
    void (*ended)(struct vbi_conn *conn);
    void (*destroy)(struct vbi_conn *conn);                      /* its last reference has gone */
    int (*alerted)(struct vbi_conn *conn, const uint8_t *alert); /* a failure ends it */
    bool (*has_events)(struct vbi_worker *worker);               /* a poll may have one to give */
    void (*inspected)(struct vbi_worker *worker);                /* see background.h */
};

struct vbi_tuning {
    uint32_t largest_frame, zero_copy_bytes, stripe_bytes, spin_us, timeout_ms;
    uint64_t intake_bytes;
    struct vbi_path_settings path;
};

enum {
    VBI_CONNS_LENT_AT_FIRST = 8
};

/* What one thread holds of its last poll. */
struct vbi_borrower {
    struct vbi_list lent; /* vbi_msg: those that are in the tree come first */
    struct vbi_conn **conns, *last_conn;
    uint32_t conn_count, conn_room;
    struct vbi_thread *thread;
    struct vbi_node node;
    struct vbi_conn *first_conns[VBI_CONNS_LENT_AT_FIRST];
};

/* Owned by loans.c. */
struct vbi_loans {
    struct vbi_borrower *current;
    const struct vbi_thread *only_thread; /* NULL unless there is just one borrower */
    bool is_shared;                       /* by several */
    struct vbi_list borrowers;
    struct vbi_borrower first; /* so that one thread needs no allocation */
    struct vbi_list kept;
    void *by_address; /* a tree of tsearch(3): the kept ones, and the lent ones of a long batch */
};

/* Owned by wait.c: how long waits have lately been worth spinning for. */
struct vbi_spin {
    uint32_t waits;    /* since one last gave up spinning */
    uint32_t crowding; /* above 0 while others want this core */
    uint32_t hogging;  /* rises while they keep it */
    int64_t budget_ns, trial_at, trial_gap_ns, yield_again_at;
};

enum {
    VBI_STEPS_NAMED = 6
};

struct vbi_deadlock_probe {
    uint64_t origin;
    uint64_t marker; /* of a later call, which drops a probe that circles without its origin */
    uint32_t hops;
    uint8_t flags;
    uint32_t frames, consumed;       /* what its sender has seen of the receiver */
    uint32_t steps[VBI_STEPS_NAMED]; /* the call, and above it the awaited rank plus one */
};

/* Owned by waiters.c. */
struct vbi_waits {
    struct vbi_list asleep; /* vbi_wait: the blocked calls, but for one that holds the lock */
    struct vbi_list asking; /* vbi_wait: those that are in the function of vb_interrupt_when() */
    struct vbi_wait *poller;
    bool is_poller_asleep;
    atomic_bool has_sleeper; /* the same, for transports, and only until it wakes */
    unsigned away;           /* calls that block on something other than the data path */
    const void *watcher;     /* the thread that waits for vb_fd(), or if several do, this struct */
    int watcher_fd;          /* an eventfd that makes that readable */
};

enum vbi_rest {
    VBI_LOOKS, /* at intervals, for whether it is needed */
    VBI_RESTS_ARMED,
    VBI_RESTS_BEHIND_CALLS, /* which are blocked, and make progress themselves */
};

/* Owned by background.c. */
struct vbi_background {
    _Atomic enum vbi_rest rest;
    atomic_bool has_open_ops, expects_work, is_hasty, must_stop, must_inspect;
    int rouse_fd;
    pthread_t thread;
};

/* Owned by deadlock.c: the state of one call that is blocked now. */
struct vbi_deadlock_watch {
    const struct vbi_blocked_call *call; /* only to be compared */
    uint64_t origin;                     /* of its probes; 0 until it needs one */
    uint32_t traffic;                    /* with the awaited peer, when that last changed */
    int64_t probe_at, gap_ns;
    int64_t cycle_since; /* 0 unless a cycle with no other way out has been seen */
    bool has_onward, has_cycle;
    struct vbi_deadlock_probe onward, cycle;
};

/* Owned by cancel.c: a hash table of async operations, by connection and user pointer. */
struct vbi_op_index {
    struct vbi_list *buckets;
    size_t size, added; /* since it got that size */
};

/* Owned by callback.c. */
struct vbi_callbacks {
    struct vbi_list due, timed; /* vbi_callback */
    int64_t next_at;            /* no later than the first of `timed` */
    bool are_running;
    unsigned open_calls; /* that callbacks carry out, and that may let a blocked peer go on */
};

/* What is left of the array of a vb_poll(), while arrivals may go straight there. */
struct vbi_sink {
    struct vb_event *next, *end;
};

struct vbi_worker {
    struct vbi_lock lock;
    struct vbi_work *spare_works;
    struct vbi_op *spare_ops; /* see op_pool.h */
    struct vbi_sink sink;
    uint32_t polls_to_full; /* until one does what is needed only now and then */
    atomic_uint full_polls; /* by which the progress thread sees that it is not needed */
    atomic_bool is_signalled;
    bool has_tasks;      /* for vbi_worker_run() */
    bool is_running;     /* while vbi_worker_run() is running */
    bool has_more;       /* during a call with VB_MORE */
    bool owes_doorbell;  /* since such a call */
    bool awaits_binds;   /* an RTS has been held back for the windows of its rails */
    uint32_t to_unblock; /* so many blocked connections are due another try */
    int64_t unblock_at;  /* when all are, or VBI_NEVER */

    /* Lists of vbi_conn. */
    struct vbi_list conns;
    struct vbi_list runnable; /* may be able to post */
    struct vbi_list blocked;  /* waits for a send completion */
    struct vbi_list failed;   /* a send queue of its has failed */
    struct vbi_list halted;   /* its peer has said VBI_HALTED */
    struct vbi_list ended;    /* its owner has yet to hear */
    struct vbi_list ready;    /* may have an event */
    struct vbi_list unread;   /* has messages that could be taken in */
    struct vbi_list unfit;    /* has more of them than fit, as this wait has found */
    struct vbi_list probed;   /* has sent a deadlock probe */
    unsigned unended_conns, pooled_ops;

    struct vbi_iface *ifaces[VBI_TRANSPORTS];   /* NULL for a transport that it does not have */
    struct vbi_iface *used[VBI_TRANSPORTS + 1]; /* those that have carried traffic, and then NULL */
    const struct vbi_hooks *hooks;
    struct vbi_domain *domain;
    struct vbi_tuning tuning;
    uint32_t window_bytes;
    uint32_t short_slots; /* in all the rings of short_frames.h */
    uint64_t intake_used;
    struct vbi_loans loans;
    struct vbi_msg *spare_messages[32]; /* owned by message.c */
    unsigned spare_message_count;
    struct vbi_bounces bounces;
    struct vbi_region any_memory; /* stands in for a registration, where links need none */
    struct vbi_spin spin;
    struct vbi_callbacks callbacks;
    struct vbi_waits waits;
    atomic_uint interrupt; /* see interrupt.h */
    struct vbi_stop_check stop_check;
    struct vbi_op_index op_index;
    struct vbi_background background;
    struct vbi_deadlock_watch deadlock;
    int epoll_fd, signal_fd, timer_fd;

    struct vbi_node domain_node;
    struct vbi_list open_ops; /* vbi_op: async, and not finished */
};

/*
 * Takes over one reference to @domain. The caller then adds the ifaces. After a failure too,
 * vbi_worker_close() must follow.
 */
int vbi_worker_open(struct vbi_worker *worker, struct vbi_domain *domain,
                    const struct vbi_tuning *tuning, const struct vbi_hooks *hooks);
void vbi_worker_close(struct vbi_worker *worker);

/* From any thread: wake the data path and have it call the `signalled` hook. */
void vbi_worker_signal(struct vbi_worker *worker);

/* Have the progress thread look again soon. */
void vbi_background_rouse(struct vbi_background *background);

static inline bool vbi_background_expects(const struct vbi_worker *worker)
{
    return atomic_load_explicit(&worker->background.expects_work, memory_order_relaxed);
}

/* From any thread: work has begun that must go on while the program makes no call. */
static inline void vbi_background_expect(struct vbi_worker *worker)
{
    struct vbi_background *background = &worker->background;
    if (VBI_LIKELY(vbi_background_expects(worker)))
        return;
    background->expects_work = true;
    if (!background->is_hasty)
        vbi_background_rouse(background);
}

/* Let each transport raise its events. vbi_worker_run() must follow before any call returns. */
static inline int vbi_worker_poll(struct vbi_worker *worker, enum vbi_poll how)
{
    int count = 0;
    for (int i = 0; i < VBI_TRANSPORTS; i++)
        if (worker->ifaces[i])
            count += worker->ifaces[i]->transport->poll(worker->ifaces[i], how);
    return count;
}

/* The same with VBI_POLL_QUICKLY, for the ifaces that vbi_worker_use() has named. */
static inline int vbi_worker_poll_quickly(struct vbi_worker *worker)
{
    int count = 0;
    for (struct vbi_iface **iface = worker->used; *iface; iface++)
        count += (*iface)->transport->poll(*iface, VBI_POLL_QUICKLY);
    return count;
}

static inline void vbi_worker_use(struct vbi_worker *worker, struct vbi_iface *iface)
{
    struct vbi_iface **place = worker->used;
    while (*place && *place != iface)
        place++;
    *place = iface;
}

static inline void vbi_worker_defer_doorbell(struct vbi_worker *worker)
{
    worker->owes_doorbell = true;
    worker->polls_to_full = 0; /* So the next poll rings it first. */
}

/* Start the requests that VB_MORE held back. */
static inline void vbi_worker_ring(struct vbi_worker *worker)
{
    for (int i = 0; i < VBI_TRANSPORTS && worker->owes_doorbell; i++)
        if (worker->ifaces[i])
            worker->ifaces[i]->transport->ring(worker->ifaces[i]);
    worker->owes_doorbell = false;
}

/* Have the next run try @count blocked connections again. */
static inline void vbi_worker_unblock(struct vbi_worker *worker, uint32_t count)
{
    worker->to_unblock = VBI_MAX(worker->to_unblock, count);
    worker->has_tasks = true;
}

/* Make the worker's descriptor signal the next completion. Poll once more before sleeping. */
void vbi_worker_arm(struct vbi_worker *worker);

struct vbi_wakeups {
    int count;
    struct epoll_event at[VBI_DEVICES_MAX + VBI_TRANSPORTS + 2]; /* room for every source */
};

/* Wait on that descriptor. This alone needs no lock. */
void vbi_worker_await(const struct vbi_worker *worker, int timeout_ms, struct vbi_wakeups *wakeups);

/* Clear what woke it. */
void vbi_worker_clear(struct vbi_worker *worker, const struct vbi_wakeups *wakeups);
