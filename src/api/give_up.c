#include "api/give_up.h"

#include "protocol/cancel.h"
#include "protocol/close.h"
#include "protocol/outcome.h"
#include "protocol/tagged.h"

#include <verbena/transfer.h>

/* A peer whose program makes no call answers from its progress thread, which takes a while. */
#define DRAIN_MIN_NS (500 * VBI_MS)
enum {
    DRAIN_SHARE = 5,        /* of the context's timeout */
    DRAIN_NS_PER_BYTE = 10, /* as on a link of 1 Gb/s */
};

/* Record why the call ends, unless the wait has done so. */
static int explain_cause(const struct vbi_op *op, const struct vbi_wait *wait, int code)
{
    if (code != VB_ETIMEDOUT || wait->has_deadlocked)
        return code;
    const char *peer = op->conn->peer;
    long long ms = wait->timeout_ns / VBI_MS;
    if (op->stream == VBI_PRIVATE_STREAM)
        vbi_set_error("timeout", "%s did not take part in time", peer);
    else if (op->state == VBI_OP_EXPECTED && op->flags & VB_TAGGED)
        vbi_set_error("timeout",
                      "no message with the tag 0x%" PRIx64 ", ignoring 0x%" PRIx64
                      ", came from %s within %lld ms",
                      op->tag, op->ignore, op->flags & VBI_FROM_ANY_RANK ? "any rank" : peer, ms);
    else if (op->state == VBI_OP_EXPECTED)
        vbi_set_error("timeout", "no %s came from %s within %lld ms",
                      op->flags & VB_NOTIFY ? "notification" : "message", peer, ms);
    else if (op->conn->state == VBI_CONNECTING)
        vbi_set_error("timeout", "%s was not connected within %lld ms", peer, ms);
    else if (op->kind == VBI_OP_SEND)
        vbi_set_error("timeout", "%s did not receive the message within %lld ms", peer, ms);
    else
        vbi_set_error("timeout", "%s with %s did not finish within %lld ms",
                      op->kind == VBI_OP_FLUSH ? "a flush" : "a transfer", peer, ms);
    return vbi_deadlock_annotate(&wait->call, code);
}

static const char *effect_of_stopped(const struct vbi_op *op)
{
    if (op->kind == VBI_OP_SEND)
        return "The message will never arrive";
    if (op->kind == VBI_OP_FLUSH)
        return "Earlier operations go on";
    if (op->kind == VBI_OP_GET && op->end)
        return "The buffer may hold some of the bytes";
    if (op->kind == VBI_OP_PUT && op->issued)
        return "Some of the bytes may be written there";
    return "The call did nothing";
}

int64_t vbi_drain_ns(const struct vbi_worker *worker, uint64_t len)
{
    int64_t share_ns = worker->tuning.timeout_ms * VBI_MS / DRAIN_SHARE;
    return VBI_MAX(share_ns, DRAIN_MIN_NS) +
           (int64_t)VBI_MIN(len, VB_MESSAGE_MAX) * DRAIN_NS_PER_BYTE;
}

static int64_t drain_ns(const struct vbi_op *op)
{
    return vbi_drain_ns(op->conn->worker, op->len);
}

/* False if @op is still open. A recovery may make it possible to stop, so each round tries. */
static bool drain(struct vbi_op *op, const struct vbi_wait *blocked, int code)
{
    struct vbi_worker *worker = op->conn->worker;
    struct vbi_wait wait = {.name = blocked->name,
                            .timeout_ns = vbi_now() - blocked->started + drain_ns(op),
                            .call.awaited = blocked->call.awaited,
                            .op = op,
                            .takes_in = blocked->takes_in,
                            .ignores_interrupts = true,
                            .was_active = true};
    vbi_wait_resume(worker, &wait, blocked); /* It is still the same call, and as old. */
    do {
        if (op->state != VBI_OP_DONE)
            vbi_op_stop(op, code);
        vbi_worker_run(worker);
    } while (op->state != VBI_OP_DONE && vbi_wait(worker, &wait) == 0);
    vbi_op_cut_short(op);
    vbi_worker_run(worker);
    return op->state == VBI_OP_DONE;
}

/* Only stopping its links makes a card let go of a request. */
static void fail_endpoint(struct vbi_op *op, int code)
{
    vbi_set_error(vb_error_id(),
                  "%s. The transfer was under way, and neither ended nor could be recalled in a "
                  "further %lld ms, so the endpoint has failed",
                  vb_error(), (long long)(drain_ns(op) / VBI_MS));
    if (op->stream == VBI_USER_STREAM)
        vbi_conn_fail(op->conn, code);
    else
        vbi_conn_end(op->conn, code, NULL);
    vbi_worker_settle(op->conn->worker);
}

int vbi_give_up(struct vbi_op *op, const struct vbi_wait *wait, int code)
{
    struct vbi_error cause = {0};
    vbi_error_save(&cause, explain_cause(op, wait, code));
    bool is_drained = drain(op, wait, code);
    vbi_error_take(&cause);
    if (!is_drained)
        fail_endpoint(op, code);
    if (op->is_stopped_put_list)
        return vbi_fail(code, vb_error_id(),
                        "%s. The first %" PRIu64 " of the list's %" PRIu64
                        " bytes are written and no others, and the endpoint still works",
                        vb_error(), op->issued, op->len);
    if (op->status == code && vbi_stream_failure(vbi_op_stream(op)) != code)
        return vbi_fail(code, vb_error_id(), "%s. %s, and the endpoint still works", vb_error(),
                        effect_of_stopped(op));
    return vbi_op_result(op);
}
