#include "group/call.h"

#include "api/submit.h"
#include "base/settings.h"
#include "group/failure_trace.h"
#include "protocol/close.h"
#include "protocol/fast_path.h"
#include "protocol/wait.h"

#define ASK_EVERY_NS (250 * VBI_MS)
#define LINGER_NS (500 * VBI_MS) /* for partners to hear a verdict and let go of our buffers */

struct vbi_scratch {
    struct vbi_scratch *next;
    max_align_t bytes[];
};

static inline bool has_failed(const struct vbi_coll *coll)
{
    return coll->group->trace.verdict.fault;
}

static inline struct vbi_transfer *transfer_at(struct vbi_transfers *transfers, unsigned position)
{
    return &transfers->at[position % VBI_TRANSFERS_MAX];
}

/* The transfers under way, from 0: receives first. NULL after the last. */
static struct vbi_transfer *open_transfer(struct vbi_coll *coll, unsigned index)
{
    unsigned receives = coll->receives.started - coll->receives.retired;
    if (index < receives)
        return transfer_at(&coll->receives, coll->receives.retired + index);
    index += coll->sends.retired - receives;
    return index < coll->sends.started ? transfer_at(&coll->sends, index) : NULL;
}

static inline struct vbi_signature signature_of(const struct vbi_coll *coll, size_t len)
{
    struct vbi_signature signature = coll->group->trace.call;
    if (signature.kind == VBI_CALL_VARYING)
        signature.len = len;
    return signature;
}

/* Whether the rank's session has ended without ever finding its profile. */
static bool is_missing(const vb_ep *ep)
{
    vbi_ctx_lock(ep->ctx);
    bool has_no_profile = ep->session && ep->session->dial.missing_since && !ep->session->peer;
    vbi_ctx_unlock(ep->ctx);
    return has_no_profile;
}

static enum vbi_fault fault_of_partner(const vb_ep *ep, int status)
{
    if (status == VB_EUNREACH && !ep->was_connected)
        return VBI_FAULT_NO_PATH;
    if (status == VB_ETIMEDOUT && is_missing(ep))
        return VBI_FAULT_MISSING;
    return status == VB_ECLOSED ? VBI_FAULT_LEFT : VBI_FAULT_LOST;
}

static void blame_connection(struct vbi_coll *coll, int rank, const struct vbi_op *op)
{
    /* A rank that went because of another has left its verdict, here or with a third. */
    vbi_worker_poll(op->conn->worker, VBI_DRAIN_ALL);
    vbi_error_raise(op->conn->end.cause.code ? &op->conn->end.cause : &op->conn->refusal);
    const vb_ep *ep = vbi_ep_of(op->conn);
    bool is_lost_there = op->status == VB_EPEER && ep->has_received_bye;
    bool is_lost_here = op->status == VB_ELIMIT || op->status == VB_ENODEV ||
                        op->status == VB_ESYSTEM ||
                        (op->status == VB_ETIMEDOUT && ep->was_connected);
    if (is_lost_here || is_lost_there)
        vbi_trace_blame(coll->group, VBI_FAULT_GAVE_UP, is_lost_here ? coll->rank : rank);
    else
        vbi_trace_blame(coll->group, fault_of_partner(ep, op->status), rank);
}

static void blame_message(struct vbi_coll *coll, const struct vbi_transfer *transfer)
{
    const struct vbi_list *queue = &transfer->first.conn->streams[VBI_PRIVATE_STREAM].unexpected;
    const struct vbi_msg *queued = VBI_FIRST(queue, struct vbi_msg, node);
    struct vbi_signature ours = signature_of(coll, transfer->len), theirs = {0};
    if (transfer->first.status == 0 && transfer->first.len >= VBI_SIGNATURE_BYTES)
        theirs = vbi_signature_load(transfer->head);
    else if (queued && queued->type == VBI_EAGER && queued->len >= VBI_SIGNATURE_BYTES)
        theirs = vbi_signature_load(queued->body);
    if (theirs.kind && !vbi_signatures_match(&ours, &theirs))
        vbi_trace_disagree(coll->group, transfer->rank, &ours, &theirs);
    else
        vbi_trace_blame(coll->group, VBI_FAULT_MISFIT, transfer->rank);
}

static VBI_COLD bool blame(struct vbi_coll *coll, const struct vbi_transfer *transfer,
                           const struct vbi_op *op)
{
    if (op->status == 0 || op->status == VB_ERANGE)
        blame_message(coll, transfer);
    else
        blame_connection(coll, transfer->rank, op);
    return false;
}

static inline bool has_right_head(const struct vbi_coll *coll, const struct vbi_transfer *transfer)
{
    struct vbi_signature ours = signature_of(coll, transfer->len);
    struct vbi_signature theirs = vbi_signature_load(transfer->head);
    return transfer->first.len ==
               VBI_SIGNATURE_BYTES + (transfer->is_one_message ? transfer->len : 0) &&
           vbi_signatures_match(&ours, &theirs);
}

/* Whether @transfer has succeeded. If it has failed, so has the call. */
static inline bool is_done(struct vbi_coll *coll, const struct vbi_transfer *transfer)
{
    const struct vbi_op *first = &transfer->first, *second = &transfer->second;
    if (first->state != VBI_OP_DONE)
        return false;
    if (first->status || (transfer->is_receive && !has_right_head(coll, transfer)))
        return blame(coll, transfer, first);
    if (transfer->is_one_message || second->state != VBI_OP_DONE)
        return transfer->is_one_message;
    return second->status || second->len != transfer->len ? blame(coll, transfer, second) : true;
}

/* The partner has the message, and may be in a later call while our card has yet to confirm. */
static bool is_taken(const struct vbi_transfer *transfer)
{
    const struct vbi_op *last = transfer->is_one_message ? &transfer->first : &transfer->second;
    return !transfer->is_receive && last->has_succeeded;
}

static void review(struct vbi_coll *coll, bool asks)
{
    struct vbi_trace *trace = &coll->group->trace;
    int64_t now = vbi_now();
    int awaited = -1;
    trace->has_news = false;
    if (now >= coll->deadline && !trace->overdue_ms)
        trace->overdue_ms = coll->timeout_ms;
    const struct vbi_transfer *transfer;
    for (unsigned i = 0; !has_failed(coll) && (transfer = open_transfer(coll, i)); i++) {
        if (is_done(coll, transfer) || has_failed(coll))
            continue;
        awaited = awaited < 0 ? transfer->rank : awaited;
        if (!is_taken(transfer))
            vbi_trace_review(coll->group, transfer->rank, asks, now);
    }
    /* Nobody is absent, so the call is just too slow. */
    if (awaited >= 0 && now - 2 * vbi_trace_patience_ns(coll->timeout_ms) >= coll->deadline)
        vbi_trace_blame(coll->group, VBI_FAULT_ABSENT, awaited);
}

static int64_t time_to_review_ns(const struct vbi_coll *coll)
{
    uint32_t overdue_ms = coll->group->trace.overdue_ms;
    uint32_t timeout_ms = overdue_ms ? overdue_ms : coll->timeout_ms;
    if (!timeout_ms)
        return ASK_EVERY_NS;
    int64_t gap_ns = VBI_MIN(ASK_EVERY_NS, vbi_trace_patience_ns(timeout_ms) / 2);
    int64_t left_ns = coll->deadline - vbi_now();
    return left_ns > 0 ? VBI_MIN(gap_ns, left_ns) : gap_ns;
}

static bool await_slowly(struct vbi_coll *coll, const struct vbi_transfer *transfer)
{
    struct vbi_conn *conn = transfer->first.conn;
    const struct vbi_trace *trace = &coll->group->trace;
    /* A call that is slow, but never idle for long, has a deadline too. */
    if (coll->timeout_ms && vbi_now() >= coll->deadline)
        review(coll, false);
    struct vbi_wait wait = {.timeout_ns = time_to_review_ns(coll),
                            .call = {conn, VBI_IN_COLLECTIVE, coll->timeout_ms},
                            .takes_in = true};
    while (!has_failed(coll) && !is_done(coll, transfer)) {
        bool is_due = vbi_wait(conn->worker, &wait) < 0;
        if (VBI_LIKELY(!is_due && !trace->has_news))
            continue;
        if (wait.has_deadlocked)
            vbi_trace_blame(coll->group, VBI_FAULT_DEADLOCK, coll->rank);
        review(coll, is_due);
        int64_t waited_ns = wait.started ? vbi_now() - wait.started : 0;
        if (is_due)
            wait.timeout_ns = waited_ns + time_to_review_ns(coll);
        else if (trace->overdue_ms)
            wait.timeout_ns = VBI_MIN(wait.timeout_ns, waited_ns + time_to_review_ns(coll));
    }
    return !has_failed(coll);
}

static inline bool await(struct vbi_coll *coll, struct vbi_transfers *transfers, unsigned open)
{
    for (; transfers->started - transfers->retired > open; transfers->retired++) {
        const struct vbi_transfer *oldest = transfer_at(transfers, transfers->retired);
        if (!is_done(coll, oldest) && !await_slowly(coll, oldest))
            break;
    }
    return !has_failed(coll);
}

bool vbi_coll_await_receives(struct vbi_coll *coll, unsigned open)
{
    return await(coll, &coll->receives, open);
}

bool vbi_coll_await_sends(struct vbi_coll *coll, unsigned open)
{
    return await(coll, &coll->sends, open);
}

bool vbi_coll_await_all(struct vbi_coll *coll)
{
    return await(coll, &coll->receives, 0) && await(coll, &coll->sends, 0);
}

void vbi_coll_give_up(struct vbi_coll *coll)
{
    vbi_trace_blame(coll->group, VBI_FAULT_GAVE_UP, coll->rank);
}

/* NULL if the call has failed. */
static inline vb_ep *make_room(struct vbi_coll *coll, struct vbi_transfers *transfers, int rank)
{
    if (!await(coll, transfers, VBI_TRANSFERS_MAX - 1))
        return NULL;
    vb_ep *ep = coll->group->eps[rank];
    if (VBI_UNLIKELY(!ep) && vbi_group_ep(coll->group, rank, &ep) < 0) {
        vbi_coll_give_up(coll);
        return NULL;
    }
    return ep;
}

static struct vbi_transfer *start(struct vbi_coll *coll, struct vbi_transfers *transfers, int rank,
                                  const void *buf, size_t len)
{
    struct vbi_transfer *transfer = transfer_at(transfers, transfers->started++);
    transfer->rank = rank;
    transfer->is_receive = transfers == &coll->receives;
    transfer->is_one_message = len <= VBI_ONE_MESSAGE_MAX;
    transfer->len = len;
    transfer->parts[0] = (struct iovec){transfer->head, VBI_SIGNATURE_BYTES};
    transfer->parts[1] = (struct iovec){(void *)buf, transfer->is_one_message ? len : 0};
    return transfer;
}

static void submit(const struct vbi_coll *coll, vb_ep *ep, struct vbi_transfer *transfer, void *buf)
{
    enum vbi_op_kind kind = transfer->is_receive ? VBI_OP_RECV : VBI_OP_SEND;
    vbi_op_init_private(&transfer->first, kind,
                        (struct vbi_span){.iov = transfer->parts, .iov_count = 2},
                        VBI_SIGNATURE_BYTES + transfer->parts[1].iov_len);
    vbi_ep_submit(ep, &transfer->first);
    if (transfer->is_one_message)
        return;
    vbi_op_init_private(&transfer->second, kind, (struct vbi_span){.base = buf}, transfer->len);
    if (coll->mem && vbi_region_holds(&coll->mem->region, buf, transfer->len))
        transfer->second.mem = coll->mem;
    vbi_ep_submit(ep, &transfer->second);
}

/* False if the message needs a transfer. */
static bool send_at_once(vb_ep *ep, const struct vbi_signature *signature, const void *buf,
                         size_t len)
{
    uint8_t message[VBI_INLINE_MAX];
    vbi_signature_store(message, signature);
    if (!vbi_may_send_inline(&ep->conn, VBI_PRIVATE_STREAM, VBI_SIGNATURE_BYTES + len))
        return len <= VBI_ONE_MESSAGE_MAX &&
               vbi_send_copy(&ep->conn, VBI_PRIVATE_STREAM,
                             (struct iovec){message, VBI_SIGNATURE_BYTES}, buf, len);
    vbi_copy(message + VBI_SIGNATURE_BYTES, buf, len);
    return vbi_send_inline(&ep->conn, VBI_PRIVATE_STREAM, message, VBI_SIGNATURE_BYTES + len,
                           false) == 0;
}

void vbi_coll_send(struct vbi_coll *coll, int rank, const void *buf, size_t len)
{
    struct vbi_signature signature = signature_of(coll, len);
    vb_ep *ep = make_room(coll, &coll->sends, rank);
    if (!ep || send_at_once(ep, &signature, buf, len))
        return;
    struct vbi_transfer *transfer = start(coll, &coll->sends, rank, buf, len);
    vbi_signature_store(transfer->head, &signature);
    submit(coll, ep, transfer, (void *)buf);
}

/*
 * False if the message is not there yet; or is not the right one, which a transfer will explain; or
 * would finish before an older receive, and so upset vbi_coll_await_receives().
 */
static bool receive_at_once(const struct vbi_coll *coll, vb_ep *ep, void *buf, size_t len)
{
    struct vbi_stream *stream = &ep->conn.streams[VBI_PRIVATE_STREAM];
    struct vbi_msg *msg = VBI_FIRST(&stream->unexpected, struct vbi_msg, node);
    if (!msg || msg->type != VBI_EAGER || len > VBI_ONE_MESSAGE_MAX ||
        msg->len != VBI_SIGNATURE_BYTES + len || coll->receives.started != coll->receives.retired)
        return false;
    struct vbi_signature ours = signature_of(coll, len), theirs = vbi_signature_load(msg->body);
    if (!vbi_signatures_match(&ours, &theirs))
        return false;
    vbi_copy(buf, msg->body + VBI_SIGNATURE_BYTES, len);
    vbi_msg_consume(msg);
    vbi_worker_run(ep->conn.worker);
    return true;
}

void vbi_coll_recv(struct vbi_coll *coll, int rank, void *buf, size_t len)
{
    vb_ep *ep = make_room(coll, &coll->receives, rank);
    if (ep && !receive_at_once(coll, ep, buf, len))
        submit(coll, ep, start(coll, &coll->receives, rank, buf, len), buf);
}

uint8_t *vbi_coll_scratch(struct vbi_coll *coll, size_t len)
{
    struct vbi_scratch *scratch = malloc(sizeof *scratch + len);
    if (!scratch) {
        (void)vbi_no_memory();
        vbi_coll_give_up(coll);
        return NULL;
    }
    scratch->next = coll->scratch;
    coll->scratch = scratch;
    return has_failed(coll) ? NULL : (uint8_t *)scratch->bytes;
}

void vbi_coll_copy(struct vbi_coll *coll, void *to, const void *from, size_t len)
{
    if (to && from && to != from && !has_failed(coll))
        vbi_copy(to, from, len);
}

void vbi_coll_combine(struct vbi_coll *coll, vbi_combine_fn *combine, void *out, const void *a,
                      const void *b, size_t count)
{
    if (!has_failed(coll))
        combine(out, a, b, count);
}

static struct vbi_op *unfinished_op(struct vbi_coll *coll)
{
    struct vbi_transfer *transfer;
    for (unsigned i = 0; (transfer = open_transfer(coll, i)); i++) {
        if (transfer->first.state != VBI_OP_DONE)
            return &transfer->first;
        if (!transfer->is_one_message && transfer->second.state != VBI_OP_DONE)
            return &transfer->second;
    }
    return NULL;
}

/* A transfer that its partner leaves open is recalled. If the card holds it, its endpoint fails. */
static VBI_COLD int abandon(struct vbi_coll *coll)
{
    vb_group *group = coll->group;
    struct vbi_worker *worker = &group->ctx->worker;
    if (!group->trace.has_spread) {
        vbi_trace_spread(group);
        struct vbi_wait wait = {.timeout_ns = LINGER_NS, .takes_in = true};
        while ((unfinished_op(coll) || vbi_trace_is_spreading(group)) &&
               vbi_wait(worker, &wait) == 0)
            ;
    }
    for (struct vbi_op *op; (op = unfinished_op(coll));)
        if (!vbi_op_recall(op))
            vbi_conn_end(op->conn, vbi_trace_raise(&group->trace), NULL);
    vbi_worker_settle(worker);
    return vbi_trace_raise(&group->trace);
}

static int read_op(const vb_group *group, const vb_op *op, struct vbi_coll *coll)
{
    vb_op ours = {0};
    VBI_TRY(op ? VBI_READ_OPTIONS(&ours, op, 0, vb_op) : 0);
    if (ours.mem && ours.mem->region.domain != group->ctx->worker.domain)
        return vbi_fail(VB_EINVAL, "argument", "the vb_mem belongs to another context");
    coll->mem = ours.mem;
    coll->timeout_ms = ours.timeout_ms;
    coll->deadline = ours.timeout_ms ? vbi_now() + ours.timeout_ms * VBI_MS : VBI_NEVER;
    return 0;
}

int vbi_coll_begin(vb_group *group, struct vbi_signature signature, const vb_op *op,
                   struct vbi_coll **out)
{
    if (VBI_UNLIKELY(atomic_load_explicit(&group->ctx->worker.is_signalled, memory_order_relaxed)))
        vbi_progress(&group->ctx->worker);
    /* Not cleared, so that a small group touches little of it. */
    if (!group->coll && !(group->coll = malloc(sizeof *group->coll)))
        return vbi_no_memory();
    struct vbi_coll *coll = *out = group->coll;
    VBI_TRY(read_op(group, op, coll));
    coll->group = group;
    coll->rank = group->rank;
    coll->size = group->size;
    coll->scratch = NULL;
    coll->sends.started = coll->sends.retired = 0;
    coll->receives.started = coll->receives.retired = 0;
    if (has_failed(coll))
        return abandon(coll);

    struct vbi_trace *trace = &group->trace;
    signature.number = trace->call.number + 1;
    trace->call = signature;
    trace->is_in_call = true;
    trace->overdue_ms = 0;
    return 0;
}

int vbi_coll_end(struct vbi_coll *coll)
{
    int rc = vbi_coll_await_all(coll) ? 0 : abandon(coll);
    coll->group->trace.is_in_call = false;
    for (struct vbi_scratch *scratch; (scratch = coll->scratch); free(scratch))
        coll->scratch = scratch->next;
    vbi_worker_run(&coll->group->ctx->worker);
    return rc;
}
