/*
 * A connection: two ordered streams to one peer, over links that may come and go.
 *
 *   CONNECTING --adopt--> OPEN --link fails--> BROKEN --adopt--> RESUMING --VBI_RESUME--> OPEN
 *
 * When a link with work in flight fails, both ends stop all their links. On the next main link
 * they tell each other which frame they expect, and only then send again what is missing.
 *
 * A sender forgets a frame once the card confirms it, and an XRC receive queue pair goes on
 * confirming after its link has stopped. So an end counts what it has only after VBI_HALTED, with
 * which the peer says that it has stopped its side too.
 */
#ifndef VBI_CONN_H
#define VBI_CONN_H

#include "base/error.h"
#include "base/map.h"
#include "transport/frame.h"
#include "transport/link.h"
#include "transport/op.h"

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

/* Window counts are running totals of bytes. */
struct vbi_stream {
    struct vbi_conn *conn;

    struct vbi_list pending; /* vbi_op: not yet posted, in order */
    uint32_t charged, allowed;
    uint32_t works_open, large_open;

    struct vbi_list inbox;    /* vbi_msg */
    struct vbi_list receives; /* vbi_op: waiting for a message */
    struct vbi_list filling;  /* vbi_op: a large receive that waits for VBI_DATA */
    uint32_t arrived, consumed, reported;
    uint32_t window;   /* the engine's, at hand */
    bool has_gap;      /* a receive failed part way, so no later message may be delivered */
    bool has_recalled; /* so answers and data may come for transfers that are over */
    uint32_t partial_left;
    struct vbi_msg *partial; /* arriving as VBI_PART */
};

/* See events.h. */
struct vbi_conn_events {
    struct vbi_list done; /* vbi_op: its event is due */
    uint32_t done_count, receives_done;
    uint32_t done_in_round; /* that are still to be reported */
    uint32_t round_end;     /* the first frame that came after the round began */
    bool is_in_round;
};

/* See flush.h. */
struct vbi_flushes {
    struct vbi_list line;    /* vbi_op: the open flushes and quiet receives, in order */
    struct vbi_list arrived; /* vbi_op: a flush that waits only for quiet receives */
    struct vbi_error failure;
    bool has_hole;
    uint32_t untold; /* failures whose events have not been read */
};

/* See intake.h. */
struct vbi_intake {
    struct vbi_node node;
    uint64_t used;
    uint64_t
        used_by_loans; /* the part that stands for charges of lent messages, whichever end first */
    bool has_own_share;
};

/* See deadlock.h. */
struct vbi_conn_probes {
    uint32_t idle_out, idle_in; /* frames */
    bool is_unanswered;         /* the last that we sent */
    struct vbi_node node;       /* while `heard` waits for a blocked call */
    uint8_t heard[VBI_DEADLOCK_PROBE_BYTES];
};

/* See atomic.h. */
struct vbi_conn_atomics {
    struct vbi_map cards;  /* by the number of the peer's region: its card, plus one */
    uint64_t asked_region; /* 0 unless an answer is awaited */
    int64_t rail_deadline; /* 0 unless a rail has been awaited since the last one came up */
};

struct vbi_conn {
    struct vbi_engine *engine;
    size_t fast_bytes; /* shorter messages go inline at once; 0 if direct.h may not be used */
    struct vbi_link *links[VBI_RAILS_MAX]; /* the main one first */
    uint32_t next_out, next_in;            /* sequence numbers */
    uint64_t next_order;
    struct vbi_stream streams[VBI_STREAMS];
    struct vbi_node ready_node;
    struct vbi_intake intake;

    uint8_t state;
    bool is_closing, has_sent_fin, has_seen_fin, owes_credits, owes_alert;
    bool owes_halted, owes_resume, has_heard_past;
    bool sends_elsewhere;    /* its program's messages leave by another connection */
    bool shuts_out;          /* it has ended, and its XRC receive queue pairs must not outlast it */
    bool has_unplaced_puts;  /* see vbi_await_placement() */
    bool has_unjudged_works; /* in `resend`: only VBI_RESUME can tell which to post again */
    bool has_lost_completions; /* so it is not known which puts were acknowledged */
    bool is_pumping, pump_again, has_asked_for_rails;
    unsigned link_count, next_rail;
    unsigned unproven_links;        /* failed since the last VBI_RESUME came through */
    uint32_t puts_open, puts_aside; /* unconfirmed: all, and those off the main link */
    uint32_t control_open, read_backs_open, bounces_held;
    uint32_t peer_window, peer_card_count;
    uint64_t peer_domain;
    uint32_t first_xrc_target; /* the receive queue pair that the first link sent to, or 0 */
    uint64_t max_message, peer_max_message;
    struct vbi_conn_atomics atomics;
    struct vbi_flushes flushes;
    struct vbi_conn_probes probes;

    struct vbi_work *resend;     /* taken back from stopped links, oldest first */
    struct vbi_list waiting;     /* vbi_op: issued, and waits for the card */
    struct vbi_list announced;   /* vbi_op: a large send, until the peer answers */
    struct vbi_list pushing;     /* vbi_op: a large send that was pulled */
    struct vbi_list withdrawing; /* vbi_op: a large send with windows to invalidate */
    struct vbi_list fetching;    /* vbi_op: a large receive with reads to issue */
    struct vbi_list answering;   /* vbi_op: a large receive that owes a frame */
    struct vbi_list reordered;   /* vbi_msg: ahead of its turn */
    struct vbi_list notes;       /* vbi_msg: VBI_NOTIFY */
    struct vbi_list past;        /* vbi_link: stopped, and may yet deliver confirmed frames */
    struct vbi_node node, blocked_node, ended_node, resuming_node;

    /* For events. */
    struct vbi_conn_events events;
    vb_ep *ep;                  /* NULL before it is handed to the program, and once it is closed */
    struct vbi_conn *sends_for; /* the one that `sends_elsewhere`, and that the program asks */
    void *user;
    uint32_t refs, batch;          /* batch: the last poll that named it */
    uint32_t depth, async_open[2]; /* others, receives */
    bool was_full[2];
    bool is_paused, has_told_end;
    bool has_sources;             /* a vb_source lies just before each message's body */
    const struct vbi_cq *sole_cq; /* of a membership, which has no links */

    struct vbi_error end;     /* why it ended */
    struct vbi_error abort;   /* why the user's stream failed, if it did so alone */
    struct vbi_error refusal; /* the last failure of a single operation */
    uint64_t undelivered;     /* messages, counted when it ends */
    uint64_t recoveries;
    uint8_t alert[VBI_ALERT_BYTES];
    int rank; /* the peer's in its group, or -1 */
    char peer[VBI_PEER_NAME_MAX];
};

/* The caller holds the first reference. */
void vbi_conn_init(struct vbi_conn *conn, struct vbi_engine *engine);
void vbi_conn_destroy(struct vbi_conn *conn);

static inline void vbi_conn_drop(struct vbi_conn *conn)
{
    if (VBI_UNLIKELY(--conn->refs == 0))
        vbi_conn_destroy(conn);
}

/* Take over a connected link from the private thread. */
void vbi_conn_adopt(struct vbi_conn *conn, struct vbi_link *link);

/* Take a first link whose handshake failed so late that the peer may have sent on it. */
void vbi_conn_keep_unproven(struct vbi_conn *conn, struct vbi_link *link);

/*
 * The peer's last word of the handshake names the XRC queue pair that it sends to. If that never
 * came, the frames on the unproven link may have arrived by another than this end had offered.
 */
void vbi_conn_hear_first_target(struct vbi_conn *conn, uint32_t qpn);

/* After VBI_HALTED and a drain: count in what the past links delivered, and answer. */
void vbi_conn_hear_past(struct vbi_conn *conn);
void vbi_conn_release_past(struct vbi_conn *conn);

/* Give up one link; if it matters to any work, all of them. */
void vbi_conn_lose_link(struct vbi_conn *conn, struct vbi_link *link);

/* A send queue failed: end or break the connections that used it. */
void vbi_conns_hear_failure(struct vbi_sq *sq);

/* Polling @cq failed, so completions may be lost: no link of its card can be trusted. */
VBI_COLD void vbi_conns_hear_poll_failure(struct vbi_engine *engine, const struct vbi_cq *cq);

/* Stop receiving, deliver what was sent, and then end. */
void vbi_conn_close(struct vbi_conn *conn);

/*
 * End it now, for the reason in this thread's last failure. Every open operation finishes with
 * @code, and messages that had arrived stay readable. @expected, if known, is the peer's next
 * frame.
 */
void vbi_conn_end(struct vbi_conn *conn, int code, const uint32_t *expected);

/*
 * Fail it for the program, for the reason in this thread's last failure. One between ranks
 * loses only the user's stream, at both ends, so that collective operations go on.
 */
void vbi_conn_fail(struct vbi_conn *conn, int code);
void vbi_conn_hear_abort(struct vbi_conn *conn);

static inline bool vbi_stream_is_aborted(const struct vbi_stream *stream)
{
    return stream->conn->abort.code && stream == &stream->conn->streams[VBI_USER_STREAM];
}

/* End it because the peer sent something that no correct peer would. */
void vbi_conn_violation(struct vbi_conn *conn, const char *what);

/* Post whatever can be posted. */
void vbi_conn_pump(struct vbi_conn *conn);
void vbi_pump_blocked(struct vbi_engine *engine);

/* Returns false if more than @most were blocked. */
bool vbi_pump_some_blocked(struct vbi_engine *engine, unsigned most);

/* Send VBI_ALERT as soon as there is a credit, in place of one that still waits for that. */
void vbi_conn_alert(struct vbi_conn *conn, const uint8_t alert[VBI_ALERT_BYTES]);

/* Fail if the peer, which has been connected, is known not to take @op. */
int vbi_conn_check(const struct vbi_conn *conn, const struct vbi_op *op);

/* Accept an operation. It may finish, and if async be freed, before this returns. */
void vbi_conn_submit(struct vbi_conn *conn, struct vbi_op *op);

static inline void vbi_conn_mark_ready(struct vbi_conn *conn)
{
    vbi_append_once(&conn->engine->ready, &conn->ready_node);
}

/* Why the program can no longer use it. The code is 0 while it can. */
static inline const struct vbi_error *vbi_conn_failure(const struct vbi_conn *conn)
{
    return conn->abort.code ? &conn->abort : &conn->end;
}

static inline const struct vbi_error *vbi_stream_failure(const struct vbi_stream *stream)
{
    return vbi_stream_is_aborted(stream) ? &stream->conn->abort : &stream->conn->end;
}

static inline bool vbi_conn_owes_writable(const struct vbi_conn *conn)
{
    return (conn->was_full[0] && conn->async_open[0] <= conn->depth / 2) ||
           (conn->was_full[1] && conn->async_open[1] <= conn->depth / 2);
}

/* The type and sequence number of a frame that a work holds. */
static inline uint8_t *vbi_work_frame(struct vbi_work *work)
{
    return work->bounce ? work->bounce->bytes : work->bytes;
}

#endif
