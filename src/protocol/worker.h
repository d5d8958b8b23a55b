/*
 * The data path of one context: its transports, and the connections that have something to do.
 *
 * All of it belongs to the user's thread. Handlers of completions and frames only change state and
 * put a connection on one of these lists. progress.c then acts on the lists.
 */
#pragma once

#include "base/path_tuning.h"
#include "protocol/bounce.h"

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
};

struct vbi_tuning {
    uint32_t largest_frame, zero_copy_bytes, stripe_bytes, spin_us, timeout_ms;
    uint64_t intake_bytes;
    struct vbi_path_settings path;
};

/* Owned by loans.c. */
struct vbi_loans {
    struct vbi_list lent; /* vbi_msg: those that are in the tree come first */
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

/* Owned by deadlock.c: the state of the call that is blocked now. */
struct vbi_deadlock_watch {
    uint64_t origin;  /* of its probes; 0 until it needs one */
    uint32_t traffic; /* with the awaited peer, when that last changed */
    int64_t probe_at, gap_ns;
    int64_t cycle_since; /* 0 unless a cycle with no other way out has been seen */
    bool has_onward, has_cycle;
    struct vbi_deadlock_probe onward, cycle;
};

struct vbi_worker {
    struct vbi_work *spare_works;
    uint32_t polls_to_full; /* until one does what is needed only now and then */
    uint32_t batch;         /* counts the polls that could return events */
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
    unsigned unended_conns;

    struct vbi_iface *ifaces[VBI_TRANSPORTS]; /* NULL for a transport that it does not have */
    const struct vbi_hooks *hooks;
    struct vbi_domain *domain;
    struct vbi_tuning tuning;
    uint32_t window_bytes;
    uint64_t intake_used;
    struct vbi_loans loans;
    struct vbi_msg *spare_messages[32]; /* owned by message.c */
    unsigned spare_message_count;
    struct vbi_bounces bounces;
    struct vbi_region any_memory; /* stands in for a registration, where links need none */
    struct vbi_spin spin;
    struct vbi_deadlock_watch deadlock;
    int epoll_fd, signal_fd, timer_fd;

    /* vb_mem_free() reads these, from the thread of any context that shares the domain. */
    struct vbi_node domain_node;
    pthread_mutex_t open_lock;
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

/* Let each transport raise its events. vbi_worker_run() must follow before any call returns. */
static inline int vbi_worker_poll(struct vbi_worker *worker, enum vbi_poll how)
{
    int count = 0;
    for (int i = 0; i < VBI_TRANSPORTS; i++)
        if (worker->ifaces[i])
            count += worker->ifaces[i]->transport->poll(worker->ifaces[i], how);
    return count;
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

/* Wait on that descriptor, and clear it. True if a card had an event, and so may have more. */
bool vbi_worker_sleep(struct vbi_worker *worker, int timeout_ms);
