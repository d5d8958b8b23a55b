/*
 * A connection: two ordered streams to one peer, over links that may come and go.
 *
 *   CONNECTING --adopt--> ESTABLISHED --a link fails--> BROKEN --adopt--> RESUMING
 *                              ^------------------- VBI_RESUME ---------------'
 *
 * Each of its parts names the file whose logic it serves. Other files only count or set flags
 * there.
 */
#pragma once

#include "base/map.h"
#include "protocol/frame.h"
#include "protocol/op.h"
#include "protocol/worker.h"

#include <assert.h>

enum {
    VBI_RAILS_MAX = 16,
    VBI_PEER_NAME_MAX = 128
};

enum vbi_conn_state {
    VBI_CONNECTING,
    VBI_ESTABLISHED,
    VBI_BROKEN,
    VBI_RESUMING,
    VBI_ENDED
};

enum vbi_close_state {
    VBI_OPEN,
    VBI_CLOSING, /* it receives no more, and delivers what was sent */
    VBI_SENT_CLOSE,
};

/* The credits of one lane, in frames and as running totals. work.c spends, and message.c frees. */
struct vbi_credits {
    struct vbi_rail *rail;
    uint32_t sent, allowed;
    uint32_t freed, granted, batch; /* so many are freed before they are granted again */
    uint32_t buffers, held, held_max;
    uint32_t max_body; /* that the peer takes here */
};

/* Owned by short_frames.c. */
struct vbi_short_frames {
    struct vbi_short_frame *slots; /* by the low bits of their requests' ids */
    uint64_t mask;
    uint64_t last_id; /* 0 if there has been none */
};

/* Owned by copy_costs.c. The costs are the processor's nanoseconds for a MiB. */
struct vbi_read_costs {
    uint32_t read, copy;
    uint8_t choices, copies;
};

/* A link as its connection uses it. The main one carries the frames; see rails.h. */
struct vbi_rail {
    struct vbi_link *link; /* NULL once that is freed */
    struct vbi_conn *conn;
    uint32_t tag; /* the peer's id for the link, as in a frame's head */
    bool is_stopped;
    bool is_untrusted;   /* its completions may have been lost */
    bool lacks_bounces;  /* none could be pinned on its card */
    uint32_t works_open; /* other than frames */
    uint64_t bytes, bytes_open;
    struct vbi_node node; /* in the list `past` of struct vbi_recovery */
    struct vbi_short_frames shorts;
    struct vbi_credits credits[VBI_QUEUES_MAX];
    struct vbi_read_costs read_costs;
};

/* The window's counts are running totals of bytes. */
struct vbi_stream {
    struct vbi_conn *conn;

    struct vbi_list pending; /* vbi_op */
    uint32_t charged, allowed;
    uint32_t works_open, rendezvous_open;
    uint64_t sent_fast, sent, received; /* see counters.h */

    struct vbi_list unexpected; /* vbi_msg: not yet matched */
    struct vbi_list expected;   /* vbi_op */
    uint32_t arrived, reported, consumed, known_arrived;
    uint32_t window, report_every;
    uint32_t watermark; /* an arrival above it gets a closer look: the window, or 0 with tags */
    bool has_gap;       /* a receive failed part way, so no later message may be delivered */
    bool has_recalled;  /* so answers and data may come for a rendezvous that is over */
    uint32_t partial_left;
    struct vbi_msg *partial; /* arriving in fragments */
};

/* Set by recovery.c from the peer's offer. All is 0 until there has been one. */
struct vbi_peer_terms {
    uint64_t domain, max_message;
    uint32_t window, card_count;
    uint32_t in_place_bytes; /* the links' */
    bool has_host_access;
    bool is_on_host; /* the links are of shm or tcp */
};

/* Owned by work.c: what is posted and not yet confirmed. */
struct vbi_in_flight {
    uint32_t puts, puts_aside; /* all, and those that a frame could pass */
    uint32_t control, fences, bounces;
    uint64_t last_order;
    bool has_unplaced_puts; /* see vbi_await_placement() */
};

/* Owned by rail_choice.c: the latest run of small puts, or of small gets. */
struct vbi_burst {
    int64_t left; /* cost, until a rail is chosen anew */
    uint32_t seq; /* of the next frame, which ends it */
    uint8_t kind, rail;
    bool is_spread;
};

/* Owned by put_run.c: the run that the next put may join. All is 0 if there is none. */
struct vbi_put_run {
    struct vbi_work *work;
    uint8_t *next, *end; /* in its log */
    uint8_t *words_end;  /* up to which puts of a word need not ask the send queue for room */
    size_t log_bytes;
    uint64_t domain, region;
    uint32_t key_head,
        rkey_at; /* a key's first four bytes, and where it has the main rail's rkey */
};

/* Owned by receive.c. */
struct vbi_sequence {
    uint32_t next;
    bool has_seen_close;
    struct vbi_list early; /* vbi_msg: ahead of its turn */
};

/* Owned by rails.c, resend.c and recovery.c. */
struct vbi_recovery {
    enum {
        VBI_PAST_COUNTED, /* as it is when there has been no failure */
        VBI_AWAITS_HALTED,
        VBI_HEARD_HALTED,
    } step;
    bool has_unjudged_works;   /* only VBI_RESUME can tell which of `resend` to post again */
    bool has_lost_completions; /* so it is not known which puts were acknowledged */
    bool lacks_works;          /* for frames that are to be sent again: memory has run out */
    bool was_refused_access;   /* by the peer's card, with one of the program's keys */
    unsigned failures;         /* of main links, since the last VBI_RESUME came through */
    uint32_t first_origin, peer_first_origin;
    uint64_t count;
    struct vbi_work *resend; /* taken back from stopped links, oldest first */
    struct vbi_list past;    /* vbi_rail: stopped, and may yet deliver confirmed frames */
    struct vbi_node failed_node, halted_node;
};

/* Owned by events.c, and by the calls that submit operations. */
struct vbi_conn_events {
    struct vbi_list done; /* vbi_op: its event is due */
    struct vbi_node node;
    uint32_t done_count, receives_done;
    uint32_t done_in_round; /* that are still to be reported */
    uint32_t round_end;     /* the first frame that came after the round began */
    uint32_t depth, async_open[VBI_OPEN_KINDS];
    bool was_full[2];
    bool is_in_round, has_told_end;
    bool is_paused;       /* its messages and notifications are no events */
    bool holds_peer_back; /* after vb_ep_pause(): nor does a blocked call take them in */
    bool is_plain;        /* see fast_events.h */
    vb_ep *ep;            /* NULL before it is handed to the program, and once it is closed */
    void *user;
};

/* Owned by flush.c and outcome.c. */
struct vbi_flushes {
    struct vbi_list order; /* vbi_op: the open flushes and quiet receives */
    struct vbi_error failure;
    bool has_hole;
    uint32_t untold; /* failures whose events have not been read */
};

/* Owned by intake.c. */
struct vbi_intake {
    struct vbi_node node;
    uint64_t used;
    uint64_t used_by_loans;   /* the part that stands for lent messages, whichever end first */
    struct vbi_list unqueued; /* vbi_msg: claimed or dropped while it was being filled */
    bool has_own_share;
};

/* Owned by deadlock.c. */
struct vbi_conn_probes {
    uint32_t idle_out, idle_in; /* frames */
    bool is_unanswered;         /* the last that we sent */
    struct vbi_node node;       /* while `heard` waits for a blocked call */
    uint8_t heard[VBI_DEADLOCK_PROBE_BYTES];
};

/* Owned by atomic.c. */
struct vbi_conn_atomics {
    struct vbi_map cards;  /* by the number of the peer's region: its card, plus one */
    uint64_t asked_region; /* 0 unless an answer is awaited */
    int64_t rail_deadline; /* 0 unless a rail has been awaited since the last one came up */
};

struct vbi_owed_copy {
    struct vbi_node node;
    struct vbi_op *op;
    uint64_t offset, len;
    uint8_t bytes[];
};

/* Owned by card_copy.c. */
struct vbi_card_copies {
    int64_t deadline;     /* 0 unless some are owed */
    struct vbi_list owed; /* vbi_owed_copy */
    struct vbi_error failure;
    bool lacks_memory; /* to keep one */
};

/* Owned by counters.h. */
struct vbi_conn_counters {
    uint32_t known_next;         /* `in.next`, less the fast receives that are yet to be counted */
    uint64_t sent_on_past_links; /* by the fast path */
    uint64_t carried_on_past_rails; /* by the general path */
    uint64_t retries;               /* works that were issued again after a recovery */
};

/* Owned by close.c. */
struct vbi_conn_end {
    struct vbi_error cause;
    struct vbi_error abort; /* why the user's stream failed, if it did so alone */
    uint64_t undelivered;   /* messages */
    bool must_revoke;       /* the peer's access to our regions must not outlast it */
    struct vbi_node node;
};

/* Set by progress.c. All is 0 while fast_path.h may not be used. */
struct vbi_fast_path {
    size_t short_lengths;  /* so many from VBI_SHORT_MIN on go by short_frames.h */
    size_t inline_bytes;   /* shorter messages go inline at once */
    uint64_t in_head;      /* of a message on the main rail, less its sequence number */
    struct vbi_link *link; /* of that rail */
    uint32_t direct_bytes; /* shorter ones are written to the peer's buffer */
    bool is_clear;         /* no frame, message or receive of the user's stream waits */
};

struct vbi_conn {
    struct vbi_worker *worker;
    struct vbi_fast_path fast;
    uintptr_t
        checks_up_to; /* 0, or all addresses if there is device memory; see device_buffers.h */
    uint8_t state, close_state;
    bool has_asked_for_rails;
    bool has_asked_for_data; /* which the window does not count */
    bool is_multicast;       /* it has no links, and a vb_source lies before each message's body */
    bool sends_elsewhere;    /* its program's messages leave by another connection */
    uint32_t refs;
    uint32_t owed;     /* a bit for each type of control frame that waits to be sent */
    uint32_t next_seq; /* to send */
    uint64_t max_message;
    unsigned rail_count, next_rail;
    struct vbi_rail *rails[VBI_RAILS_MAX]; /* the main one first */

    struct vbi_stream streams[VBI_STREAMS];
    struct vbi_list notifications;          /* vbi_msg */
    struct vbi_list expected_notifications; /* vbi_op */
    struct vbi_list ops[VBI_OP_PENDING];    /* by state */
    struct vbi_list accesses;               /* see remote_access.h */
    struct vbi_map announced; /* by vbi_rts_key(): the open sends whose RTS has gone */
    struct vbi_node node, runnable_node, blocked_node;

    struct vbi_sequence in;
    struct vbi_conn_counters counters;
    /* By link slot: it has carried traffic. The private thread clears these. */
    atomic_bool heard[2 * VBI_RAILS_MAX];
    struct vbi_in_flight in_flight;
    struct vbi_burst burst;
    int64_t near_rails_by; /* 0 until a transfer has waited for them; see rail_choice.h */
    struct vbi_put_run put_run;
    struct vbi_peer_terms terms;
    struct vbi_conn_events events;
    struct vbi_intake intake;
    struct vbi_conn_tags tags;
    struct vbi_flushes flushes;
    struct vbi_recovery recovery;
    struct vbi_conn_atomics atomics;
    struct vbi_rkey_cache *rkeys; /* NULL until a key needs it; see rkey_cache.h */
    struct vbi_conn_probes probes;
    struct vbi_card_copies copies;
    struct vbi_conn_end end;

    struct vbi_error refusal;   /* the last failure of a single operation */
    struct vbi_conn *sends_for; /* the one that `sends_elsewhere`, and that the program asks */
    uint8_t alert[VBI_ALERT_BYTES];
    int rank; /* the peer's in its group, or -1 */
    char peer[VBI_PEER_NAME_MAX];
};

/* The caller holds the first reference. */
void vbi_conn_init(struct vbi_conn *conn, struct vbi_worker *worker);
void vbi_conn_destroy(struct vbi_conn *conn);

/* After its domain's device memory has changed. */
static inline void vbi_conn_review_checks(struct vbi_conn *conn)
{
    conn->checks_up_to = vbi_domain_has_device_memory(conn->worker->domain) ? UINTPTR_MAX : 0;
}

static inline void vbi_conn_drop(struct vbi_conn *conn)
{
    if (VBI_UNLIKELY(--conn->refs == 0))
        vbi_conn_destroy(conn);
}

static inline void vbi_conn_hear(struct vbi_conn *conn, unsigned slot)
{
    atomic_store_explicit(&conn->heard[slot], true, memory_order_relaxed);
}

static inline bool vbi_conn_is_clear(const struct vbi_conn *conn)
{
    const struct vbi_stream *stream = &conn->streams[VBI_USER_STREAM];
    return vbi_list_empty(&stream->unexpected) && vbi_list_empty(&stream->expected) &&
           vbi_list_empty(&conn->in.early);
}

/* The head of the user's next message, while the fast path is open. */
static inline uint64_t vbi_expected_head(const struct vbi_conn *conn)
{
    return (uint64_t)conn->in.next << 32 | conn->fast.in_head;
}

/* Have the next vbi_worker_run() post what it can. */
static inline void vbi_conn_schedule(struct vbi_conn *conn)
{
    vbi_append_once(&conn->worker->runnable, &conn->runnable_node);
    conn->worker->has_tasks = true;
}

/* The same, after the next send completions. Gives VB_EAGAIN. */
static inline int vbi_conn_block(struct vbi_conn *conn)
{
    vbi_append_once(&conn->worker->blocked, &conn->blocked_node);
    return VB_EAGAIN;
}

/* The same, or at the time @at if that comes first. */
static inline void vbi_conn_wake_at(struct vbi_conn *conn, int64_t at)
{
    conn->worker->unblock_at = VBI_MIN(conn->worker->unblock_at, at);
    vbi_conn_block(conn);
}

static inline void vbi_conn_owe(struct vbi_conn *conn, enum vbi_frame_type type)
{
    conn->owed |= 1u << type;
    vbi_conn_schedule(conn);
}

static inline bool vbi_conn_owes(const struct vbi_conn *conn, enum vbi_frame_type type)
{
    return conn->owed & 1u << type;
}

static inline void vbi_conn_mark_ready(struct vbi_conn *conn)
{
    conn->events.is_plain = false;
    vbi_append_once(&conn->worker->ready, &conn->events.node);
}

/* Record a protocol violation by the peer. The caller ends the connection. */
VBI_COLD int vbi_violation(const struct vbi_conn *conn, const char *what);

/* Give the failure with which an operation has ended that was not refused, and its text. */
VBI_COLD int vbi_conn_raise(const struct vbi_conn *conn, int status);

/* The same for one that vb_cancel() has stopped. */
VBI_COLD int vbi_conn_fail_cancelled(const struct vbi_conn *conn);

/* Why the program can no longer use @conn. The code is 0 while it can. */
static inline const struct vbi_error *vbi_conn_failure(const struct vbi_conn *conn)
{
    return conn->end.abort.code ? &conn->end.abort : &conn->end.cause;
}

static inline bool vbi_stream_is_aborted(const struct vbi_stream *stream)
{
    return stream->conn->end.abort.code && stream == &stream->conn->streams[VBI_USER_STREAM];
}

static inline int vbi_stream_failure(const struct vbi_stream *stream)
{
    return vbi_stream_is_aborted(stream) ? stream->conn->end.abort.code
                                         : stream->conn->end.cause.code;
}

static inline bool vbi_conn_has_pending(const struct vbi_conn *conn)
{
    return !vbi_list_empty(&conn->streams[VBI_USER_STREAM].pending) ||
           !vbi_list_empty(&conn->streams[VBI_PRIVATE_STREAM].pending);
}

/* Whether any operation has begun and not ended, leaving out those in the state @except. */
bool vbi_conn_has_begun_ops(const struct vbi_conn *conn, enum vbi_op_state except);

static inline struct vbi_stream *vbi_op_stream(const struct vbi_op *op)
{
    return &op->conn->streams[op->stream];
}

/* The region in which the transport can use @op's buffer, or NULL. */
static inline struct vbi_region *vbi_op_home(const struct vbi_op *op)
{
    uint32_t in_place_bytes = op->conn->terms.in_place_bytes;
    if (VBI_UNLIKELY(op->is_on_device) && op->conn->terms.is_on_host)
        return NULL;
    if (op->mem)
        return &op->mem->region;
    return in_place_bytes && op->len >= in_place_bytes ? &op->conn->worker->any_memory : NULL;
}

/* The same, but NULL for a list of pieces so short that copying is faster. */
static inline struct vbi_region *vbi_op_registration(const struct vbi_op *op)
{
    enum {
        PIECE_MIN = 1024
    };
    return op->len >= op->span.iov_count * PIECE_MIN || op->is_on_device ? vbi_op_home(op) : NULL;
}

static inline bool vbi_rail_is_on_host(const struct vbi_rail *rail)
{
    return vbi_device_is_host(rail->link->device);
}

/* A map's keys are never 0. */
static inline uint64_t vbi_rts_key(uint32_t seq)
{
    return (uint64_t)seq + 1;
}

/* Put @op at the end of the list for @state. */
void vbi_op_enter(struct vbi_op *op, enum vbi_op_state state);
