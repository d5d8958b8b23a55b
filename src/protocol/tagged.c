#include "protocol/tagged.h"

#include "protocol/intake.h"
#include "protocol/match.h"
#include "protocol/outcome.h"
#include "protocol/rendezvous.h"

static struct vbi_stream *stream_of(struct vbi_conn *conn)
{
    return &conn->streams[VBI_USER_STREAM];
}

static struct vbi_op *op_of(struct vbi_tag_receive *receive)
{
    return receive ? VBI_OWNER(receive, struct vbi_op, posted) : NULL;
}

static struct vbi_op *first_receive(const struct vbi_tag_queue *queue)
{
    return op_of(VBI_FIRST(&queue->receives, struct vbi_tag_receive, node));
}

static uint64_t next_order(struct vbi_conn *conn)
{
    return conn->tags.group ? ++conn->tags.group->order : ++conn->tags.order;
}

/* From now on, an untagged message that crowds the window gives the connection a turn. */
static void use_tags(struct vbi_conn *conn)
{
    conn->tags.is_used = true;
    stream_of(conn)->watermark = 0;
}

/* A receive from any rank becomes one from @conn. A blocking one's caller drops the reference. */
static void move_to(struct vbi_op *op, struct vbi_conn *conn)
{
    struct vbi_conn *home = op->conn;
    if (conn == home)
        return;
    conn->refs++;
    op->conn = conn;
    if (!(op->flags & VB_ASYNC))
        return;
    home->events.async_open[VBI_OPEN_TAGGED_RECEIVES]--;
    conn->events.async_open[VBI_OPEN_TAGGED_RECEIVES]++;
    vbi_conn_drop(home);
}

/* Returns false if @op has no room for @msg, which then stays. Else @op has taken it. */
static bool deliver(struct vbi_op *op, struct vbi_msg *msg, uint64_t tag, uint64_t order)
{
    struct vbi_conn *conn = msg->stream->conn;
    if (op->flags & VBI_FROM_ANY_RANK) {
        conn->tags.group->has_matched = true;
        move_to(op, conn);
    }
    op->tag = tag;
    op->message_order = order;
    if (!vbi_receive_make_room(op, msg))
        return false;
    if (op->state == VBI_OP_EXPECTED)
        vbi_tag_receive_remove(&op->posted);
    op->state = VBI_OP_NEW;
    if (msg->type != VBI_DATA) {
        vbi_receive_take(op, msg);
        return true;
    }
    op->len = msg->len;
    op->filling = msg;
    vbi_move(&conn->intake.unqueued, &msg->node);
    vbi_op_enter(op, VBI_OP_AWAITS_INTAKE);
    return true;
}

static struct vbi_op *find_receive(const struct vbi_conn_tags *tags, uint64_t tag)
{
    struct vbi_tag_receive *own = vbi_tag_receive_find(&tags->queue, tag, NULL);
    return op_of(tags->group ? vbi_tag_receive_find(&tags->group->queue, tag, own) : own);
}

/* It may stay for long, so it keeps neither its buffer nor its credit. */
static int enqueue(struct vbi_msg *msg, uint64_t tag, uint64_t order)
{
    struct vbi_conn *conn = msg->stream->conn;
    struct vbi_conn_tags *tags = &conn->tags;
    uint32_t charge = msg->charge;
    bool is_seen = msg->is_seen;
    if (msg->frame || msg->credits)
        VBI_TRY(vbi_msg_copy_out(&msg, false));
    struct vbi_tag_message *message = malloc(sizeof *message);
    uint64_t rts_key = msg->type == VBI_RTS ? vbi_rts_key(msg->seq) : 0;
    if (!message || (rts_key && vbi_map_put(&tags->by_rts, rts_key, message) < 0)) {
        free(message);
        vbi_msg_free(msg);
        return vbi_no_memory();
    }
    msg->charge = charge;
    msg->is_seen = is_seen;
    *message = (struct vbi_tag_message){.msg = msg, .tag = tag, .order = order, .rts_key = rts_key};
    vbi_tag_message_add(&tags->queue, message, &message->own);
    if (tags->group)
        vbi_tag_message_add(&tags->group->queue, message, &message->in_group);
    if (msg->type == VBI_RTS) {
        vbi_append(&tags->large, &message->rts_node);
        vbi_append_once(&conn->worker->unread, &conn->intake.node);
    }
    vbi_append(&tags->in_window, &msg->node);
    use_tags(conn);
    if (!vbi_take_in_tagged(conn))
        vbi_conn_schedule(conn);
    return 0;
}

int vbi_tagged_arrival(struct vbi_msg *msg, uint64_t tag)
{
    struct vbi_conn *conn = msg->stream->conn;
    int rc = vbi_arrival_admit(msg);
    if (rc <= 0)
        return rc;
    uint64_t order = next_order(conn);
    for (struct vbi_op *op; (op = find_receive(&conn->tags, tag));)
        if (deliver(op, msg, tag, order))
            return 0;
    return enqueue(msg, tag, order);
}

static struct vbi_msg *dequeue(struct vbi_conn *conn, struct vbi_tag_message *message)
{
    struct vbi_msg *msg = message->msg;
    if (message->rts_key)
        vbi_map_remove(&conn->tags.by_rts, message->rts_key);
    vbi_tag_message_remove(message);
    free(message);
    return msg;
}

static struct vbi_tag_queue *queue_for(struct vbi_conn *conn, const struct vbi_op *op)
{
    return op->flags & VBI_FROM_ANY_RANK ? &conn->tags.group->queue : &conn->tags.queue;
}

bool vbi_tagged_has_match(struct vbi_conn *conn, const struct vbi_op *op)
{
    return vbi_tag_message_find(queue_for(conn, op), op->tag, op->ignore);
}

static void take_queued(struct vbi_op *op, struct vbi_tag_message *message)
{
    struct vbi_conn *conn = message->msg->stream->conn;
    if (deliver(op, message->msg, message->tag, message->order))
        dequeue(conn, message);
    if (vbi_stream_is_crowded(stream_of(conn)) || !vbi_list_empty(&conn->tags.in_window))
        vbi_conn_schedule(conn); /* More may fit now. */
}

static void begin_waiting(struct vbi_op *op)
{
    struct vbi_conn *conn = op->conn;
    int rc = vbi_tag_receive_add(queue_for(conn, op), &op->posted, op->tag, op->ignore,
                                 next_order(conn));
    if (rc < 0) {
        vbi_op_refuse(op, rc);
        return;
    }
    op->state = VBI_OP_EXPECTED;
    if (!(op->flags & VBI_FROM_ANY_RANK)) {
        if (vbi_stream_is_crowded(stream_of(conn)))
            vbi_conn_schedule(conn);
        return;
    }
    struct vbi_tag_group *group = conn->tags.group;
    VBI_EACH_SAFE (crowded, &group->crowded, struct vbi_conn, tags.group_node) {
        vbi_move(&group->others, &crowded->tags.group_node);
        vbi_conn_schedule(crowded);
    }
    vbi_conn_schedule(conn);
}

void vbi_tagged_post(struct vbi_op *op)
{
    struct vbi_conn *conn = op->conn;
    struct vbi_tag_message *message =
        vbi_tag_message_find(queue_for(conn, op), op->tag, op->ignore);
    int failure = op->flags & VBI_FROM_ANY_RANK ? 0 : vbi_conn_failure(conn)->code;
    use_tags(conn);
    conn->tags.has_own_share = true;
    if (message)
        take_queued(op, message);
    else if (failure || conn->close_state != VBI_OPEN)
        vbi_op_finish(op, failure ? failure : VB_ECANCELED);
    else
        begin_waiting(op);
}

struct vbi_tag_message *vbi_tagged_find_rts(const struct vbi_conn *conn, uint32_t id)
{
    struct vbi_tag_message *message = vbi_map_get(&conn->tags.by_rts, vbi_rts_key(id));
    return message && message->msg->type == VBI_RTS ? message : NULL;
}

int vbi_tagged_discard(struct vbi_tag_message *message)
{
    return vbi_message_discard(dequeue(message->msg->stream->conn, message));
}

static void finish_filled(struct vbi_conn *conn)
{
    VBI_EACH_SAFE (op, &conn->ops[VBI_OP_AWAITS_INTAKE], struct vbi_op, node) {
        if (op->filling->type == VBI_EAGER)
            vbi_receive_take(op, op->filling);
    }
}

static void refuse_stalled(struct vbi_conn *conn)
{
    const struct vbi_tuning *tuning = &conn->worker->tuning;
    int rc = vbi_fail(VB_ELIMIT, "unmatched",
                      "%s can send no more, since its messages that no receive has matched fill "
                      "intake_bytes, %" PRIu64 " bytes, and none was received for %u ms. Nothing "
                      "is lost: receive those first, or raise intake_bytes",
                      conn->peer, tuning->intake_bytes, tuning->timeout_ms);
    for (struct vbi_op *op; (op = first_receive(&conn->tags.queue));)
        vbi_op_refuse(op, rc);
    if (conn->tags.group)
        vbi_tag_group_refuse(conn->tags.group, conn, rc);
}

/* A program that computes may yet receive the backlog, so its time does not count. */
static void watch_stall(struct vbi_conn *conn)
{
    struct vbi_conn_tags *tags = &conn->tags;
    struct vbi_worker *worker = conn->worker;
    int64_t now = vbi_now(), timeout_ns = worker->tuning.timeout_ms * VBI_MS;
    uint64_t position = stream_of(conn)->consumed + conn->intake.used;
    bool has_moved = !tags->stalled_since || tags->stalled_at != position;
    bool is_due = !has_moved && now >= tags->stalled_since + timeout_ns;
    if (is_due && !pthread_equal(pthread_self(), worker->background.thread)) {
        tags->stalled_since = 0;
        refuse_stalled(conn);
        return;
    }
    if (is_due || has_moved)
        tags->stalled_since = now;
    tags->stalled_at = position;
    vbi_conn_wake_at(conn, tags->stalled_since + timeout_ns);
}

/* Whether the window lacks room for the longest message that the peer may send eagerly. */
static bool may_hold_peer_back(struct vbi_conn *conn)
{
    const struct vbi_stream *stream = stream_of(conn);
    uint32_t longest = stream->window / 2;
    if (conn->rail_count) {
        const struct vbi_link *link = conn->rails[0]->link;
        uint32_t frame_max = link->own.lanes[link->lane_count - 1].size;
        longest = VBI_MAX(frame_max, VBI_MIN(link->queues.max_eager, longest));
    }
    return stream->arrived - stream->reported + longest + VBI_FRAME_CHARGE > stream->window;
}

static void keep_window_open(struct vbi_conn *conn)
{
    struct vbi_conn_tags *tags = &conn->tags;
    vbi_take_in_tagged(conn);
    if (vbi_stream_is_crowded(stream_of(conn)) && vbi_tags_are_awaited(tags))
        vbi_take_in_for_tags(conn);
    bool is_crowded = vbi_stream_is_crowded(stream_of(conn));
    if (is_crowded && tags->group)
        vbi_move(&tags->group->crowded, &tags->group_node);
    if (is_crowded && vbi_tags_are_awaited(tags) && may_hold_peer_back(conn))
        watch_stall(conn);
    else
        tags->stalled_since = 0;
}

void vbi_tags_run(struct vbi_conn *conn)
{
    struct vbi_tag_group *group = conn->tags.group;
    finish_filled(conn);
    if (!vbi_conn_failure(conn)->code && conn->close_state == VBI_OPEN)
        keep_window_open(conn);
    if (group && group->home == conn && !vbi_list_empty(&group->queue.receives))
        group->review(group);
}

static void finish_receives(struct vbi_tag_queue *queue, int code)
{
    for (struct vbi_op *op; (op = first_receive(queue));)
        vbi_op_finish(op, code);
}

static void note_gone(struct vbi_tag_group *group, struct vbi_conn *conn)
{
    vbi_move(vbi_tags_is_lost(conn) ? &group->lost : &group->others, &conn->tags.group_node);
    group->gone++;
    if (group->home)
        vbi_conn_schedule(group->home);
}

void vbi_tags_end(struct vbi_conn *conn, int code)
{
    struct vbi_conn_tags *tags = &conn->tags;
    if (tags->has_ended)
        return;
    tags->has_ended = true;
    finish_filled(conn);
    VBI_EACH_SAFE (op, &conn->ops[VBI_OP_AWAITS_INTAKE], struct vbi_op, node) {
        vbi_tags_note_gap(op);
        vbi_op_finish(op, code);
    }
    /* What follows a message that can never be whole must not be taken for it. */
    bool is_past_gap = false;
    VBI_EACH_SAFE (place, &tags->queue.messages, struct vbi_tag_place, node) {
        const struct vbi_tag_message *message = place->message;
        is_past_gap |= message->msg->type != VBI_EAGER || message->order > tags->gap_at;
        if (is_past_gap)
            vbi_msg_consume(dequeue(conn, place->message));
    }
    finish_receives(&tags->queue, code);
    if (tags->group && conn->rank != tags->group->own_rank)
        note_gone(tags->group, conn);
}

int vbi_tags_close(struct vbi_conn *conn)
{
    struct vbi_conn_tags *tags = &conn->tags;
    int rc = 0;
    if (tags->group && tags->group->home == conn) {
        tags->group->home = NULL;
        finish_receives(&tags->group->queue, VB_ECANCELED);
    }
    finish_receives(&tags->queue, VB_ECANCELED);
    VBI_EACH_SAFE (op, &conn->ops[VBI_OP_AWAITS_INTAKE], struct vbi_op, node)
        vbi_op_finish(op, VB_ECANCELED);
    VBI_EACH_SAFE (place, &tags->queue.messages, struct vbi_tag_place, node)
        rc = vbi_tagged_discard(place->message) < 0 ? VB_ELIMIT : rc;
    return rc;
}

void vbi_tag_group_add(struct vbi_tag_group *group, struct vbi_conn *conn)
{
    group->refs++;
    conn->tags.group = group;
    conn->tags.has_own_share = true;
    vbi_append(&group->others, &conn->tags.group_node);
    if (group->home)
        use_tags(conn);
}

void vbi_tag_group_begin(struct vbi_tag_group *group, struct vbi_conn *home,
                         void (*review)(struct vbi_tag_group *group))
{
    group->home = home;
    group->review = review;
    VBI_EACH (conn, &group->others, struct vbi_conn, tags.group_node) {
        use_tags(conn);
        vbi_conn_schedule(conn);
    }
}

void vbi_tag_group_refuse(struct vbi_tag_group *group, struct vbi_conn *conn, int code)
{
    for (struct vbi_op *op; (op = first_receive(&group->queue));) {
        move_to(op, conn);
        vbi_op_refuse(op, code);
    }
}
