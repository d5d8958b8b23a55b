#include "group/run.h"

#include "api/submit.h"
#include "group/failure_trace.h"
#include "protocol/cancel.h"
#include "protocol/close.h"
#include "protocol/outcome.h"
#include "protocol/private_stream.h"

#define ASK_EVERY_NS (250 * VBI_MS)

enum {
    HELD_BACK_MAX = 1024 /* bytes, which are copied twice */
};

static inline struct vbi_transfer *transfer_at(struct vbi_transfers *transfers, unsigned position)
{
    return &transfers->at[position % VBI_TRANSFERS_MAX];
}

/* The transfers under way, from 0: receives first. NULL after the last. */
static struct vbi_transfer *open_transfer(struct vbi_run *run, unsigned index)
{
    unsigned receives = run->receives.started - run->receives.retired;
    if (index < receives)
        return transfer_at(&run->receives, run->receives.retired + index);
    index += run->sends.retired - receives;
    return index < run->sends.started ? transfer_at(&run->sends, index) : NULL;
}

static inline struct vbi_signature signature_of(const struct vbi_run *run, size_t len)
{
    struct vbi_signature signature = run->group->trace.call;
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

static void blame_connection(struct vbi_run *run, int rank, const struct vbi_op *op)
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
        vbi_trace_blame(run->group, VBI_FAULT_GAVE_UP, is_lost_here ? run->group->rank : rank);
    else
        vbi_trace_blame(run->group, fault_of_partner(ep, op->status), rank);
}

static void blame_message(struct vbi_run *run, const struct vbi_transfer *transfer)
{
    const struct vbi_list *queue = &transfer->first.conn->streams[VBI_PRIVATE_STREAM].unexpected;
    const struct vbi_msg *queued = VBI_FIRST(queue, struct vbi_msg, node);
    struct vbi_signature ours = signature_of(run, transfer->len), theirs = {0};
    if (transfer->first.status == 0 && transfer->first.len >= VBI_SIGNATURE_BYTES)
        theirs = vbi_signature_load(transfer->head);
    else if (queued && queued->type == VBI_EAGER && queued->len >= VBI_SIGNATURE_BYTES)
        theirs = vbi_signature_load(queued->body);
    if (theirs.kind && !vbi_signatures_match(&ours, &theirs))
        vbi_trace_disagree(run->group, transfer->rank, &ours, &theirs);
    else
        vbi_trace_blame(run->group, VBI_FAULT_MISFIT, transfer->rank);
}

static VBI_COLD bool blame(struct vbi_run *run, const struct vbi_transfer *transfer,
                           const struct vbi_op *op)
{
    if (op->status == 0 || op->status == VB_ERANGE)
        blame_message(run, transfer);
    else
        blame_connection(run, transfer->rank, op);
    return false;
}

static inline bool has_right_head(const struct vbi_run *run, const struct vbi_transfer *transfer)
{
    struct vbi_signature ours = signature_of(run, transfer->len);
    struct vbi_signature theirs = vbi_signature_load(transfer->head);
    return transfer->first.len ==
               VBI_SIGNATURE_BYTES + (transfer->is_one_message ? transfer->len : 0) &&
           vbi_signatures_match(&ours, &theirs);
}

/* Whether @transfer has succeeded. If it has failed, so has the call. */
static inline bool is_done(struct vbi_run *run, const struct vbi_transfer *transfer)
{
    const struct vbi_op *first = &transfer->first, *second = &transfer->second;
    if (first->state != VBI_OP_DONE)
        return false;
    if (first->status || (transfer->is_receive && !has_right_head(run, transfer)))
        return blame(run, transfer, first);
    if (transfer->is_one_message || second->state != VBI_OP_DONE)
        return transfer->is_one_message;
    return second->status || second->len != transfer->len ? blame(run, transfer, second) : true;
}

bool vbi_run_has_outcome(const struct vbi_run *run, const struct vbi_transfer *transfer)
{
    return transfer->first.state == VBI_OP_DONE &&
           (transfer->is_one_message || transfer->second.state == VBI_OP_DONE ||
            transfer->first.status || (transfer->is_receive && !has_right_head(run, transfer)));
}

/* A send from the output of @receive's combination. Even one that has ended may restart(). */
static const struct vbi_transfer *send_in_the_way(const struct vbi_transfer *receive)
{
    struct vbi_transfers *sends = &receive->run->sends;
    for (unsigned at = sends->started; at != sends->retired; at--) {
        const struct vbi_transfer *send = transfer_at(sends, at - 1);
        uintptr_t ahead = (uintptr_t)send->parts[1].iov_base - (uintptr_t)receive->owed.out;
        if (ahead < receive->len || -ahead < send->len)
            return send;
    }
    return NULL;
}

/* Gives the send that has to end first, or NULL. */
static const struct vbi_transfer *combine_owed(struct vbi_run *run,
                                               const struct vbi_transfer *receive)
{
    for (const struct vbi_transfer *last = send_in_the_way(receive); last; run->sends.retired++) {
        const struct vbi_transfer *oldest = transfer_at(&run->sends, run->sends.retired);
        if (!is_done(run, oldest))
            return oldest;
        last = oldest == last ? NULL : last;
    }
    const struct vbi_combination *owed = &receive->owed;
    owed->combine(owed->out, owed->other, receive->parts[1].iov_base, receive->len);
    return NULL;
}

const struct vbi_transfer *vbi_run_retire(struct vbi_run *run, struct vbi_transfers *transfers,
                                          unsigned open)
{
    for (; transfers->retired != transfers->started; transfers->retired++) {
        const struct vbi_transfer *oldest = transfer_at(transfers, transfers->retired), *send;
        if (transfers->asked - oldest->number <= open)
            break;
        if (!is_done(run, oldest))
            return oldest;
        if (oldest->owed.combine && (send = combine_owed(run, oldest)))
            return send;
    }
    return NULL;
}

unsigned vbi_run_count_receiving(struct vbi_run *run)
{
    unsigned count = 0;
    for (unsigned at = run->receives.retired; at != run->receives.started; at++)
        count += !vbi_run_has_outcome(run, transfer_at(&run->receives, at));
    return count;
}

const struct vbi_transfer *vbi_run_limit_receives(struct vbi_run *run, unsigned most)
{
    const struct vbi_transfer *oldest = vbi_run_retire(run, &run->receives, most);
    return oldest && vbi_run_count_receiving(run) > most ? oldest : NULL;
}

/* The partner has the message, and may be in a later call while our card has yet to confirm. */
static bool is_taken(const struct vbi_transfer *transfer)
{
    const struct vbi_op *last = transfer->is_one_message ? &transfer->first : &transfer->second;
    return !transfer->is_receive && last->has_succeeded;
}

void vbi_run_review(struct vbi_run *run, bool asks)
{
    struct vbi_trace *trace = &run->group->trace;
    int64_t now = vbi_now();
    int awaited = -1;
    vbi_run_post_receives(run);
    trace->has_news = false;
    if (now >= run->deadline && !trace->overdue_ms)
        trace->overdue_ms = run->timeout_ms;
    const struct vbi_transfer *transfer;
    for (unsigned i = 0; !vbi_group_has_failed(run->group) && (transfer = open_transfer(run, i));
         i++) {
        if (is_done(run, transfer) || vbi_group_has_failed(run->group))
            continue;
        awaited = awaited < 0 ? transfer->rank : awaited;
        if (!is_taken(transfer))
            vbi_trace_review(run->group, transfer->rank, asks, now);
    }
    /* Nobody is absent, so the call is just too slow. */
    if (awaited >= 0 && now - 2 * vbi_trace_patience_ns(run->timeout_ms) >= run->deadline)
        vbi_trace_blame(run->group, VBI_FAULT_ABSENT, awaited);
}

int64_t vbi_run_review_gap_ns(const struct vbi_run *run)
{
    uint32_t overdue_ms = run->group->trace.overdue_ms;
    uint32_t timeout_ms = overdue_ms ? overdue_ms : run->timeout_ms;
    if (!timeout_ms)
        return ASK_EVERY_NS;
    int64_t gap_ns = VBI_MIN(ASK_EVERY_NS, vbi_trace_patience_ns(timeout_ms) / 2);
    int64_t left_ns = run->deadline - vbi_now();
    return left_ns > 0 ? VBI_MIN(gap_ns, left_ns) : gap_ns;
}

/* NULL if the call has failed. */
static inline vb_ep *ep_of(vb_group *group, int rank)
{
    vb_ep *ep = group->eps[rank];
    if (VBI_UNLIKELY(!ep) && vbi_group_ep(group, rank, &ep) < 0)
        vbi_trace_blame(group, VBI_FAULT_GAVE_UP, group->rank);
    return ep;
}

static struct vbi_transfer *start(struct vbi_run *run, struct vbi_transfers *transfers, int rank,
                                  const void *buf, size_t len)
{
    struct vbi_transfer *transfer = transfer_at(transfers, transfers->started++);
    transfer->rank = rank;
    transfer->number = transfers->asked - 1;
    transfer->owed.combine = NULL;
    transfer->is_receive = transfers == &run->receives;
    transfer->is_one_message = len <= VBI_ONE_MESSAGE_MAX;
    transfer->len = len;
    transfer->parts[0] = (struct iovec){transfer->head, VBI_SIGNATURE_BYTES};
    transfer->parts[1] = (struct iovec){(void *)buf, transfer->is_one_message ? len : 0};
    return transfer;
}

static inline enum vbi_op_kind kind_of(const struct vbi_transfer *transfer)
{
    return transfer->is_receive ? VBI_OP_RECV : VBI_OP_SEND;
}

/* Whether a whole @message of @message_len is the one that a receive of @len waits for. */
static inline bool is_expected(const struct vbi_run *run, const uint8_t *message,
                               size_t message_len, size_t len)
{
    if (len > VBI_ONE_MESSAGE_MAX || message_len != VBI_SIGNATURE_BYTES + len)
        return false;
    struct vbi_signature ours = signature_of(run, len), theirs = vbi_signature_load(message);
    return vbi_signatures_match(&ours, &theirs);
}

static bool combine_on_arrival(struct vbi_op *op, const uint8_t *message, size_t len)
{
    struct vbi_transfer *transfer = VBI_OWNER(op, struct vbi_transfer, first);
    struct vbi_combination *owed = &transfer->owed;
    if (!is_expected(transfer->run, message, len, transfer->len) || send_in_the_way(transfer))
        return false;
    struct vbi_signature signature = signature_of(transfer->run, transfer->len);
    vbi_signature_store(transfer->head, &signature);
    owed->combine(owed->out, owed->other, message + VBI_SIGNATURE_BYTES, transfer->len);
    owed->combine = NULL;
    return true;
}

static void submit_second(const struct vbi_run *run, vb_ep *ep, struct vbi_transfer *transfer)
{
    void *buf = transfer->parts[1].iov_base;
    vbi_op_init_private(&transfer->second, kind_of(transfer), (struct vbi_span){.base = buf},
                        transfer->len);
    if (run->mem && vbi_region_holds(&run->mem->region, buf, transfer->len))
        transfer->second.mem = run->mem;
    else
        transfer->second.mem = vbi_pinned_scratch_holding(&run->pinned_scratch, buf, transfer->len);
    transfer->second.callback = run->callback;
    vbi_ep_submit(ep, &transfer->second);
}

static void submit(const struct vbi_run *run, vb_ep *ep, struct vbi_transfer *transfer)
{
    /* Not vbi_op_init_private(), whose copy of the span waits for our last stores to a peer. */
    vbi_op_init(&transfer->first, kind_of(transfer));
    transfer->first.stream = VBI_PRIVATE_STREAM;
    transfer->first.span.iov = transfer->parts;
    transfer->first.span.iov_count = 2;
    transfer->first.len = VBI_SIGNATURE_BYTES + transfer->parts[1].iov_len;
    transfer->first.callback = run->callback;
    if (transfer->owed.combine && transfer->is_one_message)
        transfer->first.read = combine_on_arrival;
    vbi_ep_submit(ep, &transfer->first);
    if (!transfer->is_one_message)
        submit_second(run, ep, transfer);
}

/* False if the message needs a transfer. */
static inline bool send_at_once(vb_ep *ep, const struct vbi_signature *signature, const void *buf,
                                size_t len)
{
    /* A recall drops the messages behind its own, and only a transfer can be sent again. */
    if (VBI_UNLIKELY(ep->conn.streams[VBI_PRIVATE_STREAM].rendezvous_open) ||
        len > VBI_ONE_MESSAGE_MAX)
        return false;
    uint8_t head[VBI_SIGNATURE_BYTES];
    vbi_signature_store(head, signature);
    return vbi_private_send(&ep->conn, head, sizeof head, buf, len);
}

void vbi_run_send(struct vbi_run *run, int rank, const void *buf, size_t len)
{
    struct vbi_signature signature = signature_of(run, len);
    vb_ep *ep = ep_of(run->group, rank);
    run->sends.asked++;
    if (!ep || send_at_once(ep, &signature, buf, len))
        return;
    struct vbi_transfer *transfer = start(run, &run->sends, rank, buf, len);
    vbi_signature_store(transfer->head, &signature);
    submit(run, ep, transfer);
}

/* False if the message is not there yet, or is not the right one, which a transfer will explain. */
static inline bool take_queued(const struct vbi_run *run, struct vbi_conn *conn, void *buf,
                               size_t len)
{
    struct vbi_msg *msg =
        VBI_FIRST(&conn->streams[VBI_PRIVATE_STREAM].unexpected, struct vbi_msg, node);
    if (!msg || msg->type != VBI_EAGER || !is_expected(run, msg->body, msg->len, len))
        return false;
    vbi_copy(buf, msg->body + VBI_SIGNATURE_BYTES, len);
    vbi_msg_consume(msg);
    vbi_worker_run(conn->worker);
    return true;
}

static struct vbi_transfer *oldest_held_back(struct vbi_run *run)
{
    return transfer_at(&run->receives, run->receives.started - run->held_back);
}

void vbi_run_post_receives(struct vbi_run *run)
{
    for (; run->held_back; run->held_back--) {
        struct vbi_transfer *transfer = oldest_held_back(run);
        submit(run, run->group->eps[transfer->rank], transfer);
    }
}

/* Leave what an operation would, had it received a message of @len. is_done() judges that. */
static void end_held_back(struct vbi_run *run, struct vbi_transfer *transfer, size_t len)
{
    transfer->first.state = VBI_OP_DONE;
    transfer->first.status = 0;
    transfer->first.len = len;
    run->held_back--;
}

bool vbi_run_poll(struct vbi_run *run)
{
    struct vbi_transfer *transfer = oldest_held_back(run);
    struct vbi_conn *conn = transfer->first.conn;
    void *buf = transfer->parts[1].iov_base;
    size_t len = transfer->len;
    if (take_queued(run, conn, buf, len)) {
        struct vbi_signature signature = signature_of(run, len);
        vbi_signature_store(transfer->head, &signature);
        end_held_back(run, transfer, VBI_SIGNATURE_BYTES + len);
        return true;
    }
    const struct vbi_stream *stream = &conn->streams[VBI_PRIVATE_STREAM];
    if (!vbi_list_empty(&stream->unexpected) || !vbi_list_empty(&stream->expected) ||
        conn->state != VBI_ESTABLISHED) {
        vbi_run_post_receives(run);
        return true;
    }
    uint8_t message[VBI_SIGNATURE_BYTES + HELD_BACK_MAX];
    int64_t got = vbi_private_receive(conn, message, VBI_SIGNATURE_BYTES + len);
    if (got >= 0) {
        memcpy(transfer->head, message, VBI_SIGNATURE_BYTES);
        if (is_expected(run, message, got, len))
            vbi_copy(buf, message + VBI_SIGNATURE_BYTES, len);
        end_held_back(run, transfer, got);
    }
    bool found = got >= 0 || got == VBI_GOT_OTHER;
    if (got == VBI_GOT_NOTHING_HERE ||
        atomic_load_explicit(&conn->worker->is_signalled, memory_order_relaxed))
        found |= vbi_progress(conn->worker) > 0;
    vbi_worker_run(conn->worker);
    return found;
}

void vbi_run_recv(struct vbi_run *run, int rank, void *buf, size_t len)
{
    struct vbi_transfers *receives = &run->receives;
    vb_ep *ep = ep_of(run->group, rank);
    receives->asked++;
    if (!ep || (!run->held_back && take_queued(run, &ep->conn, buf, len)))
        return;
    /* On a crowded core the partner runs only once we yield, which needs the receive posted. */
    bool holds_back = !run->callback && len <= HELD_BACK_MAX && ep->conn.fast.link &&
                      !ep->conn.worker->spin.crowding &&
                      receives->started - receives->retired == run->held_back;
    if (!holds_back)
        vbi_run_post_receives(run);
    struct vbi_transfer *transfer = start(run, receives, rank, buf, len);
    if (holds_back) {
        transfer->first.state = VBI_OP_NEW;
        transfer->first.conn = &ep->conn;
        run->held_back++;
    } else {
        submit(run, ep, transfer);
    }
}

void vbi_run_recv_operand(struct vbi_run *run, int rank, void *buf, size_t len,
                          vbi_combine_fn *combine, void *out, const void *other)
{
    vb_ep *ep = ep_of(run->group, rank);
    run->receives.asked++;
    if (!ep)
        return;
    vbi_run_post_receives(run);
    struct vbi_transfer *transfer = start(run, &run->receives, rank, buf, len);
    transfer->owed = (struct vbi_combination){combine, out, other};
    transfer->run = run;
    submit(run, ep, transfer);
}

/* The operations of those transfers, in order. *@cursor starts at 0. NULL after the last. */
static struct vbi_op *next_op(struct vbi_run *run, unsigned *cursor)
{
    struct vbi_transfer *transfer = open_transfer(run, *cursor / 2);
    if (!transfer)
        return NULL;
    bool is_second = *cursor % 2;
    *cursor += transfer->is_one_message ? 2 : 1;
    return is_second ? &transfer->second : &transfer->first;
}

static struct vbi_op *unfinished_op(struct vbi_run *run)
{
    unsigned cursor = 0;
    for (struct vbi_op *op; (op = next_op(run, &cursor));)
        if (op->state != VBI_OP_DONE)
            return op;
    return NULL;
}

static bool has_begun(const struct vbi_op *op)
{
    return op->state != VBI_OP_EXPECTED &&
           (op->state != VBI_OP_PENDING || op->issued || op->access);
}

static bool has_ended_any(const struct vbi_transfers *transfers)
{
    return transfers->retired || transfers->started != transfers->asked;
}

bool vbi_run_withdraw(struct vbi_run *run)
{
    vb_group *group = run->group;
    if (has_ended_any(&run->sends) || has_ended_any(&run->receives) || vbi_group_has_failed(group))
        return false;
    /* A transfer's second operation cannot begin before its first. */
    const struct vbi_transfer *transfer;
    for (unsigned i = 0; (transfer = open_transfer(run, i)); i++)
        if (has_begun(&transfer->first))
            return false;
    for (struct vbi_op *op; (op = unfinished_op(run));) {
        vbi_conn_schedule(op->conn);
        vbi_op_finish(op, VB_ECANCELED);
    }
    group->trace.call = run->previous;
    vbi_trace_forget_questions(group);
    return true;
}

/* A recall must come behind the whole of each message that it drops. */
static bool has_message_in_part(struct vbi_run *run)
{
    unsigned cursor = 0;
    for (struct vbi_op *op; (op = next_op(run, &cursor));)
        if (op->state == VBI_OP_PENDING && op->issued)
            return true;
    return false;
}

bool vbi_run_pause(struct vbi_run *run)
{
    bool may_recall = !has_message_in_part(run);
    unsigned cursor = 0;
    for (struct vbi_op *op; (op = next_op(run, &cursor));) {
        bool is_unmet = op->state == VBI_OP_EXPECTED || op->state == VBI_OP_PENDING ||
                        (op->state == VBI_OP_AWAITS_CTS && may_recall);
        if (is_unmet && !op->issued && !op->stop_code)
            vbi_op_stop(op, VB_ECANCELED);
    }
    return !unfinished_op(run);
}

uint64_t vbi_run_open_bytes(struct vbi_run *run)
{
    uint64_t bytes = 0;
    unsigned cursor = 0;
    for (struct vbi_op *op; (op = next_op(run, &cursor));)
        bytes += op->state == VBI_OP_DONE ? 0 : op->len;
    return bytes;
}

static bool is_among(int rank, const int *ranks, unsigned count)
{
    while (count && ranks[count - 1] != rank)
        count--;
    return count;
}

/* With each rank, all that followed the first message taken back is taken back too. */
static void restart(const struct vbi_run *run, struct vbi_transfers *transfers)
{
    int cut_ranks[VBI_TRANSFERS_MAX];
    unsigned cuts = 0;
    for (unsigned at = transfers->retired; at != transfers->started; at++) {
        struct vbi_transfer *transfer = transfer_at(transfers, at);
        vb_ep *ep = run->group->eps[transfer->rank];
        if (transfer->first.status == VB_ECANCELED || is_among(transfer->rank, cut_ranks, cuts))
            submit(run, ep, transfer);
        else if (!transfer->is_one_message && transfer->second.status == VB_ECANCELED)
            submit_second(run, ep, transfer);
        else
            continue;
        cut_ranks[cuts++] = transfer->rank;
    }
}

void vbi_run_resume(struct vbi_run *run, const struct vbi_run_terms *terms)
{
    run->mem = terms->mem;
    vbi_trace_forget_questions(run->group);
    if (vbi_group_has_failed(run->group))
        return;
    restart(run, &run->receives);
    restart(run, &run->sends);
}

/* Closing delivers the verdict anyway. */
bool vbi_run_lingers(struct vbi_run *run)
{
    return unfinished_op(run) || (!run->group->is_closing && vbi_trace_is_spreading(run->group));
}

void vbi_run_recall(struct vbi_run *run)
{
    for (struct vbi_op *op; (op = unfinished_op(run));)
        if (!vbi_op_recall(op))
            vbi_conn_end(op->conn, vbi_trace_raise(run->group), NULL);
}
