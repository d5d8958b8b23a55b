/*
 * The data path of one context: completion queues, and what waits on them.
 *
 * All of it belongs to the user's thread, except what is marked as set-up. That is guarded by
 * `setup_lock`, because the private thread builds links.
 */
#ifndef VBI_ENGINE_H
#define VBI_ENGINE_H

#include "transport/bounce.h"
#include "transport/deadlock.h"
#include "transport/loans.h"
#include "transport/queue_spec.h"

struct vbi_conn;
struct vbi_engine;
struct vbi_link;

enum {
    VBI_CQS_MAX = 256,
    VBI_LINKS_MAX = 1 << 16,
    VBI_WORKS_SHARED = 2048, /* posted at once by any queues; past that each has only its own */
    VBI_POLL_BATCH = 16,
};

struct vbi_cq {
    struct ibv_cq *cq;
    void (*complete)(struct vbi_engine *engine, const struct ibv_wc *wcs, int count);
    uint32_t free_entries; /* set-up: not yet promised to any queue */
    uint8_t device;
    bool armed;
};

/* Only grows, so that the data path reads it without a lock. */
struct vbi_cq_set {
    atomic_uint count;
    struct vbi_cq at[VBI_CQS_MAX];
};

/* How the data path reaches the layers above it. */
struct vbi_hooks {
    void (*mail)(struct vbi_engine *engine); /* after vbi_engine_signal() */
    void (*link_lost)(struct vbi_conn *conn, const struct vbi_link *link);
    void (*shut_out)(struct vbi_conn *conn); /* vbi_xrc_shut_out() for every link made for it */
    void (*wants_rails)(struct vbi_conn *conn);
    /* Ask the peer which card serves a region's atomics, proposing @card; see atomic.h. */
    int (*claim_atomics)(struct vbi_conn *conn, uint64_t region, uint8_t card);
    void (*ended)(struct vbi_conn *conn);
    void (*destroy)(struct vbi_conn *conn); /* its last reference has gone */
    void (*alerted)(struct vbi_conn *conn, const uint8_t *alert);
};

struct vbi_tuning {
    struct vbi_queues queues;
    bool queues_are_default;
    uint32_t zero_copy_bytes, stripe_bytes, spin_us, timeout_ms;
    uint64_t intake_bytes;
};

/* How long waits have lately been worth spinning for; see wait.c. */
struct vbi_spin {
    uint32_t waits;    /* since one last gave up spinning */
    uint32_t crowding; /* above 0 while others want this core */
    uint32_t hogging;  /* rises while they keep it */
    int64_t budget_ns, trial_at, trial_gap_ns, yield_again_at;
};

struct vbi_engine {
    struct vbi_link *_Atomic *links; /* by the low 16 bits of their ids */
    struct vbi_work *spare_works;
    uint32_t works_posted, works_signalled;
    uint32_t polls_to_full; /* until one does what is needed only now and then */
    uint32_t batch;         /* counts the polls that could return events */
    atomic_bool has_mail;
    bool is_unsettled;   /* `failed`, `resuming` or `ended` has a member */
    bool owes_pump;      /* to blocked connections that a batch of completions passed over */
    bool holds_doorbell; /* during a call with VB_MORE */
    bool awaits_binds;   /* an announcement has been held back for the windows of its rails */
    int64_t pump_at;     /* when a blocked connection gives up waiting, or VBI_NEVER */

    struct vbi_list unrung;   /* vbi_sq: its doorbell was held back */
    struct vbi_list failed;   /* vbi_sq: its links have yet to hear */
    struct vbi_list resuming; /* vbi_conn: its peer has said VBI_HALTED */
    struct vbi_list blocked;  /* vbi_conn: waits for a send completion */
    struct vbi_list ended;    /* vbi_conn: its owner has yet to hear */
    struct vbi_list ready;    /* vbi_conn: may have an event */
    struct vbi_list unread;   /* vbi_conn: has messages that could be taken in */
    struct vbi_list unfit;    /* vbi_conn: has more of them than fit, as this wait has found */
    struct vbi_list probed;   /* vbi_conn: has sent a deadlock probe */
    struct vbi_loans loans;
    struct vbi_list conns;
    unsigned unended_conns;
    struct vbi_list stopped; /* vbi_link: waits for the card to let go */
    struct vbi_list retired; /* vbi_rq: a shared queue that has been replaced */
    struct vbi_list spent;   /* vbi_link: waits for its messages to be consumed */

    const struct vbi_hooks *hooks;
    struct vbi_domain *domain;
    struct vbi_tuning tuning;
    uint32_t inline_bytes, window_bytes;
    uint64_t intake_used;
    struct vbi_deadlock_watch deadlock;
    struct vbi_bounces bounces;

    int epoll_fd, signal_fd, timer_fd;
    struct vbi_spin spin;

    /* vb_mem_free() reads these, from the thread of any context that shares the domain. */
    struct vbi_node domain_node;
    pthread_mutex_t open_lock;
    struct vbi_list open_ops; /* vbi_op: async, and not finished */

    pthread_mutex_t setup_lock;
    struct vbi_station *stations[VBI_DEVICES_MAX];
    struct vbi_xrc_file *xrc_file;
    uint32_t last_link_id, link_count, last_queue_serial;

    struct vbi_cq_set receiving, sending;
};

/* Takes over one reference to @domain. After a failure too, vbi_engine_close() must follow. */
int vbi_engine_open(struct vbi_engine *engine, struct vbi_domain *domain,
                    const struct vbi_tuning *tuning, const struct vbi_hooks *hooks);

/* Free the connections' remains, once all have ended and the private thread has stopped. */
void vbi_engine_empty(struct vbi_engine *engine);
void vbi_engine_close(struct vbi_engine *engine);

/* From any thread: wake the data path and have it call the mail hook. */
void vbi_engine_signal(struct vbi_engine *engine);

/* Handle the completions that are there, without waiting. Returns how many there were. */
int vbi_progress(struct vbi_engine *engine);

/* Whether vbi_progress() would do no more than poll the one queue of receive completions. */
static inline bool vbi_engine_is_calm(const struct vbi_engine *engine)
{
    return !engine->works_signalled && !engine->is_unsettled &&
           !atomic_load_explicit(&engine->has_mail, memory_order_relaxed) &&
           atomic_load_explicit(&engine->receiving.count, memory_order_relaxed) == 1;
}

/* As vbi_progress(), leaving out nothing that it does only now and then. */
int vbi_progress_fully(struct vbi_engine *engine);

/* Do what a completion handler cannot: take links down, resume, and tell owners of the end. */
void vbi_engine_settle(struct vbi_engine *engine);

/* The same, and hear the private thread until it is quiet: it may hold links of ended ones. */
void vbi_engine_attend(struct vbi_engine *engine);

/* Handle every completion that had been written when the call began; or those of sends. */
void vbi_engine_drain(struct vbi_engine *engine);
void vbi_engine_drain_sends(struct vbi_engine *engine);

#endif
