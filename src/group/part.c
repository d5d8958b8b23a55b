#include "group/part.h"

#include "api/private_stream.h"
#include "api/submit.h"
#include "base/settings.h"
#include "group/group.h"
#include "protocol/close.h"
#include "protocol/fast_path.h"
#include "protocol/wait.h"

#include <stdlib.h>

#define ASK_EVERY_NS (250 * VBI_MS)
#define LINGER_NS (500 * VBI_MS) /* for partners to hear a verdict and let go of our buffers */

static inline bool has_failed(const struct vbi_part *part)
{
    return part->group->inquest.verdict.fault;
}

static inline struct vbi_transfer *transfer_at(struct vbi_transfers *transfers, unsigned position)
{
    return &transfers->at[position % VBI_TRANSFERS_MAX];
}

/* The transfers under way, from 0: receives first. NULL after the last. */
static struct vbi_transfer *open_transfer(struct vbi_part *part, unsigned index)
{
    unsigned receives = part->receives.started - part->receives.retired;
    if (index < receives)
        return transfer_at(&part->receives, part->receives.retired + index);
    index += part->sends.retired - receives;
    return index < part->sends.started ? transfer_at(&part->sends, index) : NULL;
}

static inline struct vbi_signature signature_of(const struct vbi_part *part, size_t len)
{
    struct vbi_signature signature = part->group->inquest.call;
    if (signature.kind == VBI_CALL_VARYING)
        signature.len = len;
    return signature;
}

static void blame_connection(struct vbi_part *part, int rank, const struct vbi_op *op)
{
    /* A rank that went because of another has left its verdict, here or with a third. */
    vbi_worker_poll(op->conn->worker, VBI_DRAIN_ALL);
    vbi_error_raise(op->conn->end.cause.code ? &op->conn->end.cause : &op->conn->refusal);
    const vb_ep *ep = vbi_ep_of(op->conn);
    bool is_lost_there = op->status == VB_EPEER && ep->has_heard_bye;
    bool is_lost_here = op->status == VB_ELIMIT || op->status == VB_ENODEV ||
                        op->status == VB_ESYSTEM ||
                        (op->status == VB_ETIMEDOUT && ep->was_connected);
    if (is_lost_here || is_lost_there)
        vbi_inquest_blame(part->group, VBI_FAULT_GAVE_UP, is_lost_here ? part->rank : rank);
    else
        vbi_inquest_blame(part->group, op->status == VB_ECLOSED ? VBI_FAULT_LEFT : VBI_FAULT_LOST,
                          rank);
}

static void blame_message(struct vbi_part *part, const struct vbi_transfer *transfer)
{
    const struct vbi_list *queue = &transfer->first.conn->streams[VBI_PRIVATE_STREAM].unexpected;
    const struct vbi_msg *queued = VBI_FIRST(queue, struct vbi_msg, node);
    struct vbi_signature ours = signature_of(part, transfer->len), theirs = {0};
    if (transfer->first.status == 0 && transfer->first.len >= VBI_SIGNATURE_BYTES)
        theirs = vbi_signature_load(transfer->head);
    else if (queued && queued->type == VBI_EAGER && queued->len >= VBI_SIGNATURE_BYTES)
        theirs = vbi_signature_load(queued->body);
    if (theirs.kind && !vbi_signatures_match(&ours, &theirs))
        vbi_inquest_disagree(part->group, transfer->rank, &ours, &theirs);
    else
        vbi_inquest_blame(part->group, VBI_FAULT_MISFIT, transfer->rank);
}

static VBI_COLD bool blame(struct vbi_part *part, const struct vbi_transfer *transfer,
                           const struct vbi_op *op)
{
    if (op->status == 0 || op->status == VB_ERANGE)
        blame_message(part, transfer);
    else
        blame_connection(part, transfer->rank, op);
    return false;
}

static inline bool has_right_head(const struct vbi_part *part, const struct vbi_transfer *transfer)
{
    struct vbi_signature ours = signature_of(part, transfer->len);
    struct vbi_signature theirs = vbi_signature_load(transfer->head);
    return transfer->first.len == VBI_SIGNATURE_BYTES + (transfer->is_joined ? transfer->len : 0) &&
           vbi_signatures_match(&ours, &theirs);
}

/* Whether @transfer has succeeded. If it has failed, so has the call. */
static inline bool is_done(struct vbi_part *part, const struct vbi_transfer *transfer)
{
    const struct vbi_op *first = &transfer->first, *second = &transfer->second;
    if (first->state != VBI_OP_DONE)
        return false;
    if (first->status || (transfer->is_receive && !has_right_head(part, transfer)))
        return blame(part, transfer, first);
    if (transfer->is_joined || second->state != VBI_OP_DONE)
        return transfer->is_joined;
    return second->status || second->len != transfer->len ? blame(part, transfer, second) : true;
}

/* The partner has the message, and may be in a later call while our card has yet to confirm. */
static bool is_taken(const struct vbi_transfer *transfer)
{
    const struct vbi_op *last = transfer->is_joined ? &transfer->first : &transfer->second;
    return !transfer->is_receive && last->has_succeeded;
}

static void review(struct vbi_part *part, bool asks)
{
    struct vbi_inquest *inquest = &part->group->inquest;
    int64_t now = vbi_now();
    int awaited = -1;
    inquest->has_news = false;
    if (now >= part->deadline && !inquest->overdue_ms)
        inquest->overdue_ms = part->timeout_ms;
    const struct vbi_transfer *transfer;
    for (unsigned i = 0; !has_failed(part) && (transfer = open_transfer(part, i)); i++) {
        if (is_done(part, transfer) || has_failed(part))
            continue;
        awaited = awaited < 0 ? transfer->rank : awaited;
        if (!is_taken(transfer))
            vbi_inquest_review(part->group, transfer->rank, asks, now);
    }
    /* Nobody is absent, so the call is just too slow. */
    if (awaited >= 0 && now - 2 * vbi_inquest_patience_ns(part->timeout_ms) >= part->deadline)
        vbi_inquest_blame(part->group, VBI_FAULT_ABSENT, awaited);
}

static int64_t time_to_review_ns(const struct vbi_part *part)
{
    uint32_t overdue_ms = part->group->inquest.overdue_ms;
    uint32_t timeout_ms = overdue_ms ? overdue_ms : part->timeout_ms;
    if (!timeout_ms)
        return ASK_EVERY_NS;
    int64_t gap_ns = VBI_MIN(ASK_EVERY_NS, vbi_inquest_patience_ns(timeout_ms) / 2);
    int64_t left_ns = part->deadline - vbi_now();
    return left_ns > 0 ? VBI_MIN(gap_ns, left_ns) : gap_ns;
}

static bool await_slowly(struct vbi_part *part, const struct vbi_transfer *transfer)
{
    struct vbi_conn *conn = transfer->first.conn;
    const struct vbi_inquest *inquest = &part->group->inquest;
    /* A call that is slow, but never idle for long, has a deadline too. */
    if (part->timeout_ms && vbi_now() >= part->deadline)
        review(part, false);
    struct vbi_wait wait = {.timeout_ns = time_to_review_ns(part),
                            .call = {conn, VBI_IN_COLLECTIVE, part->timeout_ms},
                            .takes_in = true};
    while (!has_failed(part) && !is_done(part, transfer)) {
        bool is_due = vbi_wait(conn->worker, &wait) < 0;
        if (VBI_LIKELY(!is_due && !inquest->has_news))
            continue;
        if (wait.has_deadlocked)
            vbi_inquest_blame(part->group, VBI_FAULT_DEADLOCK, part->rank);
        review(part, is_due);
        int64_t waited_ns = wait.started ? vbi_now() - wait.started : 0;
        if (is_due)
            wait.timeout_ns = waited_ns + time_to_review_ns(part);
        else if (inquest->overdue_ms)
            wait.timeout_ns = VBI_MIN(wait.timeout_ns, waited_ns + time_to_review_ns(part));
    }
    return !has_failed(part);
}

static inline bool await(struct vbi_part *part, struct vbi_transfers *transfers, unsigned open)
{
    for (; transfers->started - transfers->retired > open; transfers->retired++) {
        const struct vbi_transfer *oldest = transfer_at(transfers, transfers->retired);
        if (!is_done(part, oldest) && !await_slowly(part, oldest))
            break;
    }
    return !has_failed(part);
}

bool vbi_part_await_receives(struct vbi_part *part, unsigned open)
{
    return await(part, &part->receives, open);
}

bool vbi_part_await_all(struct vbi_part *part)
{
    return await(part, &part->receives, 0) && await(part, &part->sends, 0);
}

void vbi_part_give_up(struct vbi_part *part)
{
    vbi_inquest_blame(part->group, VBI_FAULT_GAVE_UP, part->rank);
}

/* NULL if the call has failed. */
static inline vb_ep *make_room(struct vbi_part *part, struct vbi_transfers *transfers, int rank)
{
    if (!await(part, transfers, VBI_TRANSFERS_MAX - 1))
        return NULL;
    vb_ep *ep = part->group->eps[rank];
    if (VBI_UNLIKELY(!ep) && vb_group_ep(part->group, rank, &ep) < 0) {
        vbi_part_give_up(part);
        return NULL;
    }
    return ep;
}

static vb_mem *region_of(const struct vbi_part *part, const void *buf, size_t len)
{
    return part->mem && vbi_region_holds(&part->mem->region, buf, len) ? part->mem : NULL;
}

static struct vbi_transfer *start(struct vbi_part *part, struct vbi_transfers *transfers, int rank,
                                  const void *buf, size_t len)
{
    struct vbi_transfer *transfer = transfer_at(transfers, transfers->started++);
    transfer->rank = rank;
    transfer->is_receive = transfers == &part->receives;
    transfer->is_joined = len <= VBI_JOINED_MAX;
    transfer->len = len;
    transfer->parts[0] = (struct iovec){transfer->head, VBI_SIGNATURE_BYTES};
    transfer->parts[1] = (struct iovec){(void *)buf, transfer->is_joined ? len : 0};
    return transfer;
}

static void submit(const struct vbi_part *part, vb_ep *ep, struct vbi_transfer *transfer, void *buf)
{
    struct vbi_op *first = &transfer->first;
    size_t len = transfer->len;
    vbi_op_init(first, transfer->is_receive ? VBI_OP_RECV : VBI_OP_SEND);
    first->stream = VBI_PRIVATE_STREAM;
    first->span = (struct vbi_span){.iov = transfer->parts, .iov_count = 2};
    first->len = VBI_SIGNATURE_BYTES + transfer->parts[1].iov_len;
    vbi_ep_submit(ep, first);
    if (transfer->is_joined)
        return;
    if (transfer->is_receive)
        vbi_private_recv(ep, buf, len, region_of(part, buf, len), &transfer->second);
    else
        vbi_private_send(ep, buf, len, region_of(part, buf, len), &transfer->second);
}

/* False if the message needs a transfer. */
static bool send_at_once(vb_ep *ep, const struct vbi_signature *signature, const void *buf,
                         size_t len)
{
    uint8_t message[VBI_INLINE_MAX];
    vbi_signature_store(message, signature);
    if (!vbi_may_send_inline(&ep->conn, VBI_PRIVATE_STREAM, VBI_SIGNATURE_BYTES + len))
        return len <= VBI_JOINED_MAX &&
               vbi_send_copy(&ep->conn, VBI_PRIVATE_STREAM,
                             (struct iovec){message, VBI_SIGNATURE_BYTES}, buf, len);
    vbi_copy(message + VBI_SIGNATURE_BYTES, buf, len);
    return vbi_send_inline(&ep->conn, VBI_PRIVATE_STREAM, message, VBI_SIGNATURE_BYTES + len) == 0;
}

void vbi_part_send(struct vbi_part *part, int rank, const void *buf, size_t len)
{
    struct vbi_signature signature = signature_of(part, len);
    vb_ep *ep = make_room(part, &part->sends, rank);
    if (!ep || send_at_once(ep, &signature, buf, len))
        return;
    struct vbi_transfer *transfer = start(part, &part->sends, rank, buf, len);
    vbi_signature_store(transfer->head, &signature);
    submit(part, ep, transfer, (void *)buf);
}

/*
 * False if the message is not there yet; or is not the right one, which a transfer will explain; or
 * would finish before an older receive, and so upset vbi_part_await_receives().
 */
static bool receive_at_once(const struct vbi_part *part, vb_ep *ep, void *buf, size_t len)
{
    struct vbi_stream *stream = &ep->conn.streams[VBI_PRIVATE_STREAM];
    struct vbi_msg *msg = VBI_FIRST(&stream->unexpected, struct vbi_msg, node);
    if (!msg || msg->type != VBI_EAGER || len > VBI_JOINED_MAX ||
        msg->len != VBI_SIGNATURE_BYTES + len || part->receives.started != part->receives.retired)
        return false;
    struct vbi_signature ours = signature_of(part, len), theirs = vbi_signature_load(msg->body);
    if (!vbi_signatures_match(&ours, &theirs))
        return false;
    vbi_copy(buf, msg->body + VBI_SIGNATURE_BYTES, len);
    vbi_msg_consume(msg);
    vbi_worker_run(ep->conn.worker);
    return true;
}

void vbi_part_recv(struct vbi_part *part, int rank, void *buf, size_t len)
{
    vb_ep *ep = make_room(part, &part->receives, rank);
    if (ep && !receive_at_once(part, ep, buf, len))
        submit(part, ep, start(part, &part->receives, rank, buf, len), buf);
}

uint8_t *vbi_part_scratch(struct vbi_part *part, size_t len)
{
    part->scratch = malloc(VBI_MAX(len, 1));
    if (!part->scratch) {
        (void)vbi_no_memory();
        vbi_part_give_up(part);
    }
    return has_failed(part) ? NULL : part->scratch;
}

static struct vbi_op *unfinished_op(struct vbi_part *part)
{
    struct vbi_transfer *transfer;
    for (unsigned i = 0; (transfer = open_transfer(part, i)); i++) {
        if (transfer->first.state != VBI_OP_DONE)
            return &transfer->first;
        if (!transfer->is_joined && transfer->second.state != VBI_OP_DONE)
            return &transfer->second;
    }
    return NULL;
}

/* A transfer that its partner leaves open is recalled. If the card holds it, its endpoint fails. */
static VBI_COLD int wind_up(struct vbi_part *part)
{
    vb_group *group = part->group;
    struct vbi_worker *worker = &group->ctx->worker;
    if (!group->inquest.has_spread) {
        vbi_inquest_spread(group);
        struct vbi_wait wait = {.timeout_ns = LINGER_NS, .takes_in = true};
        while ((unfinished_op(part) || vbi_inquest_is_spreading(group)) &&
               vbi_wait(worker, &wait) == 0)
            ;
    }
    for (struct vbi_op *op; (op = unfinished_op(part));)
        if (!vbi_op_recall(op))
            vbi_conn_end(op->conn, vbi_inquest_raise(&group->inquest), NULL);
    vbi_worker_settle(worker);
    return vbi_inquest_raise(&group->inquest);
}

static int read_op(const vb_group *group, const vb_op *op, struct vbi_part *part)
{
    vb_op ours = {0};
    int rc = op ? VBI_READ_OPTIONS(&ours, op, 0, vb_op) : 0;
    if (rc < 0)
        return rc;
    if (ours.mem && ours.mem->region.domain != group->ctx->worker.domain)
        return vbi_fail(VB_EINVAL, "argument", "the vb_mem belongs to another context");
    part->mem = ours.mem;
    part->timeout_ms = ours.timeout_ms;
    part->deadline = ours.timeout_ms ? vbi_now() + ours.timeout_ms * VBI_MS : VBI_NEVER;
    return 0;
}

int vbi_part_begin(vb_group *group, struct vbi_signature signature, const vb_op *op,
                   struct vbi_part **out)
{
    if (VBI_UNLIKELY(group->ctx->forks != vbi_forks))
        return vbi_negative(vbi_ctx_check(group->ctx, vbi_call_name(signature.kind)));
    if (VBI_UNLIKELY(atomic_load_explicit(&group->ctx->worker.is_signalled, memory_order_relaxed)))
        vbi_progress(&group->ctx->worker);
    /* Not cleared, so that a small group touches little of it. */
    if (!group->part && !(group->part = malloc(sizeof *group->part)))
        return vbi_no_memory();
    struct vbi_part *part = *out = group->part;
    int rc = read_op(group, op, part);
    if (rc < 0)
        return rc;
    part->group = group;
    part->rank = group->rank;
    part->size = group->size;
    part->scratch = NULL;
    part->sends.started = part->sends.retired = 0;
    part->receives.started = part->receives.retired = 0;
    if (has_failed(part))
        return wind_up(part);

    struct vbi_inquest *inquest = &group->inquest;
    signature.number = inquest->call.number + 1;
    inquest->call = signature;
    inquest->is_in_call = true;
    inquest->overdue_ms = 0;
    return 0;
}

int vbi_part_end(struct vbi_part *part)
{
    int rc = vbi_part_await_all(part) ? 0 : wind_up(part);
    part->group->inquest.is_in_call = false;
    free(part->scratch);
    vbi_worker_run(&part->group->ctx->worker);
    return rc;
}
