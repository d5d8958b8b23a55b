/*
 * Posting on a connection's lanes. Each call gives VB_EAGAIN, with no text, if it must wait.
 *
 * A work is the record of one request until it completes. That of a frame or a put holds all that
 * is needed to post it again on another link.
 */
#pragma once

#include "protocol/conn.h"

enum vbi_work_kind {
    VBI_WORK_INLINE, /* a frame that is all in `bytes`, and has used no field after those */
    VBI_WORK_FRAME,
    VBI_WORK_PUT,
    VBI_WORK_READ,
    VBI_WORK_WRITE, /* of a rendezvous */
    VBI_WORK_ATOMIC,
    VBI_WORK_MEMORY_WINDOW, /* binds or invalidates one */
    VBI_WORK_FENCE,
};

/* A spare work is of the kind VBI_WORK_INLINE, and all zeros from `attempts` to `remote`. */
struct vbi_work {
    struct vbi_work *next;
    struct vbi_conn *conn;
    uint32_t *open; /* the count that it is part of until it completes */
    uint64_t id;    /* in its send queue */
    uint32_t len;   /* in `bytes` or the bounce buffer */
    uint8_t kind;
    uint8_t bytes[VBI_INLINE_MAX] __attribute__((aligned(8)));

    uint8_t attempts;
    bool is_acknowledged; /* its completion was polled after its queue had stopped */
    uint8_t earlier;      /* requests before `id` that it stands for too; see pieces.h */
    uint32_t seq;         /* of any but a frame: that of the next frame */
    uint64_t order;       /* among the works that are not frames */
    struct vbi_bounce *bounce;
    struct vbi_op *op; /* that waits for it */
    struct vbi_rail *rail;
    struct vbi_region *region; /* holds the caller's own bytes, which in a frame follow the rest */
    uint8_t *user_bytes;
    uint64_t user_len;
    uint64_t offset;    /* in the operation */
    struct {            /* of a run of puts; see put_run.h */
        uint8_t *first; /* NULL in any other work */
        uint64_t first_id;
        uint8_t *allocation; /* NULL if the log is in `bytes` */
    } log;
    struct vbi_remote remote; /* of a put */
};

static inline bool vbi_work_is_frame(const struct vbi_work *work)
{
    return work->kind <= VBI_WORK_FRAME;
}

static inline uint8_t *vbi_work_bytes(struct vbi_work *work)
{
    return work->bounce ? work->bounce->bytes : work->bytes;
}

static inline bool vbi_work_has_request(const struct vbi_work *work, uint64_t id)
{
    return work->id - id <= (work->log.first ? work->id - work->log.first_id : work->earlier);
}

/* These two read a frame's head. */
static inline enum vbi_frame_type vbi_work_type(struct vbi_work *work)
{
    return vbi_work_bytes(work)[0] & VBI_TYPE_MASK;
}

static inline uint32_t vbi_work_seq(struct vbi_work *work)
{
    return vbi_work_is_frame(work) ? vbi_load32(vbi_work_bytes(work) + 4) : work->seq;
}

static inline struct vbi_lane *vbi_first_lane(const struct vbi_conn *conn)
{
    return conn->rails[0]->link->lanes;
}

/* The largest body that the peer can take. */
static inline uint32_t vbi_frame_max(const struct vbi_conn *conn)
{
    return conn->rails[0]->credits[conn->rails[0]->link->lane_count - 1].max_body;
}

/* Record @work as the next request of @lane, which must then be posted. */
static inline void vbi_work_enqueue(struct vbi_work *work, const struct vbi_lane *lane)
{
    struct vbi_send_queue *queue = lane->queue;
    work->id = queue->posted;
    work->next = NULL;
    *queue->end = work;
    queue->end = &work->next;
}

int vbi_work_take(struct vbi_conn *conn, enum vbi_work_kind kind, struct vbi_work **work);
void vbi_work_recycle(struct vbi_work *work);

/* Put @work in its place in `recovery.resend`. The @last that was put there saves a search. */
void vbi_work_return(struct vbi_work *work, struct vbi_work *last);

/* Give @work a bounce buffer for work->len bytes. */
int vbi_work_bounce(struct vbi_work *work, struct vbi_device *device, bool for_read);

/* Before @work is posted again: make its bytes usable on @lane, which may be on another card. */
int vbi_work_adapt(struct vbi_work *work, const struct vbi_lane *lane);

/* Count a new work other than a frame in @open, and in @op if that waits for it. */
void vbi_work_begin(struct vbi_work *work, struct vbi_op *op, uint32_t *open);

/*
 * Post such a work on the first lane of @rail. This adds its own bytes to @request. It is
 * signalled, unless @request has VBI_BATCHED.
 */
void vbi_work_post(struct vbi_work *work, struct vbi_rail *rail, struct vbi_request *request);

/* Only count it there, for a caller that enqueues it and posts its requests. */
void vbi_work_count_on_rail(struct vbi_work *work, struct vbi_rail *rail);

/* A frame through the main rail's card could overtake a write on @link that has only completed. */
static inline uint8_t vbi_placement_flag(const struct vbi_link *link, enum vbi_opcode opcode)
{
    return opcode == VBI_WRITE && link->places_late && !link->is_main ? VBI_PLACE : 0;
}

/* Post a request that has no work. */
void vbi_post(struct vbi_worker *worker, struct vbi_lane *lane, struct vbi_request *request);

/* Have a send completion on @lane give the connection its next turn. Gives VB_EAGAIN. */
int vbi_await_card(struct vbi_conn *conn, struct vbi_lane *lane);

/*
 * Wait until the puts on the main rail are in the peer's memory, and not only acknowledged. That
 * matters to whatever reaches the memory through another of the peer's cards.
 */
int vbi_await_placement(struct vbi_conn *conn);

/* May @lane take a work now? If it @is_ordered, it must not overtake an earlier put. */
int vbi_lane_admit(struct vbi_conn *conn, struct vbi_lane *lane, bool is_ordered);

/* How many of @len bytes one work can hold: all, unless buffers of that size are stalled. */
size_t vbi_work_fit(const struct vbi_conn *conn, size_t len);

/* A frame's body is the header, and then @len bytes of @span. */
struct vbi_frame_parts {
    uint8_t type; /* with its stream */
    struct iovec header;
    struct vbi_span *span;
    uint64_t offset;
    size_t len;
    struct vbi_op *lender; /* if set, those bytes lie in one piece of its region, and stay there */
    bool fetches;   /* unless a card nearer to the lender's device can copy them into the frame */
    uint32_t *open; /* NULL for a control frame */
};

/* Build a frame, number it and post it. */
int vbi_frame_send(struct vbi_conn *conn, const struct vbi_frame_parts *parts);

/* Post a frame that a stopped link gave back. */
int vbi_frame_resend(struct vbi_work *work);
