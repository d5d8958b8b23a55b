#include "engine/retry.h"

#include "engine/transmit.h"

enum {
    RETRY_FOR_EVER = 7,
    ACK_TIMEOUT_UNIT_NS = 4096,
    SHORTEST_WAIT_US = 20,
    BUSY_DOUBLINGS = 9, /* up to 10 ms */
    RNR_DOUBLINGS = 6   /* a short RNR timer must not keep a core busy */
};

/* 0 means the longest, 655 ms; from 2 on, each code is 1.5 or 1.33 times the one before. */
static uint64_t rnr_timer_ns(unsigned code)
{
    code = code ? code : 32;
    return code == 1 ? 10 * US : (uint64_t)(code % 2 ? 15 * US : 10 * US) << code / 2;
}

static uint64_t growing_wait_ns(uint32_t tries, uint32_t doublings)
{
    return (uint64_t)SHORTEST_WAIT_US * US << min_u64(tries, doublings);
}

static bool wait_for_receive(struct request *request)
{
    struct qp *qp = request->qp;
    struct retries *retries = &qp->sq.retries;
    unsigned limit = qp->settings.rnr_retry, tries = retries->rnr_naks;
    if (limit != RETRY_FOR_EVER && tries >= limit) {
        request->status = IBV_WC_RNR_RETRY_EXC_ERR;
        return false;
    }
    uint64_t wait_ns = rnr_timer_ns(qp->path.settings.min_rnr_timer);
    if (model_slow_motion())
        wait_ns *= model_slow_motion();
    if (!tries)
        request_explain(request, "is retried every %.2f ms (the peer's min_rnr_timer)%s",
                        (double)wait_ns / MS, limit == RETRY_FOR_EVER ? ", for ever" : "");
    uint64_t floor_ns = growing_wait_ns(tries / 4, RNR_DOUBLINGS);
    retries->next_try_ns = monotonic_ns() + (wait_ns > floor_ns ? wait_ns : floor_ns);
    retries->rnr_naks += tries < UINT32_MAX;
    retries->unanswered = 0;
    return true;
}

uint64_t ack_timeout_ns(unsigned timeout)
{
    return (uint64_t)ACK_TIMEOUT_UNIT_NS << timeout;
}

/* Returns when the latest try times out. @earlier tries have already gone unanswered. */
static uint64_t start_ack_timer(struct request *request, unsigned earlier)
{
    const struct settings *settings = &request->qp->settings;
    if (!settings->timeout) {
        request_explain(request, "gets no answer and, with timeout 0, waits for ever");
        return NO_DEADLINE;
    }
    request_explain(request, "gets no answer (try %u of %u)", earlier + 1, settings->retry_cnt + 1);
    return monotonic_ns() + ack_timeout_ns(settings->timeout);
}

COLD bool retry_arrange(struct request *request, enum verdict verdict)
{
    struct retries *retries = &request->qp->sq.retries;
    switch (verdict) {
    case RNR_NAK:
        return wait_for_receive(request);
    case DROPPED:
        retries->next_try_ns = start_ack_timer(request, retries->unanswered++);
        return true;
    case BUSY:
        retries->next_try_ns = monotonic_ns() + growing_wait_ns(retries->busy++, BUSY_DOUBLINGS);
        return true;
    case AWAITS_PEER:
        request_explain(request, "waits");
        request->qp->awaits_peer = true;
        return true;
    default:
        return false;
    }
}

bool retry_runs_out(struct request *request, unsigned unanswered)
{
    const struct settings *settings = &request->qp->settings;
    if (unanswered <= settings->retry_cnt)
        return false;
    request_verdict(request, FAILED, IBV_WC_RETRY_EXC_ERR,
                    "QP %#x answered none of %u tries, for the reasons given before",
                    settings->dest_qpn, unanswered);
    return true;
}

bool retry_is_exhausted(struct request *request)
{
    return retry_runs_out(request, request->qp->sq.retries.unanswered);
}

void ack_send(struct qp *qp, const struct wqe *wqe)
{
    qp->sq.executed = wqe->sequence;
    if (!model_draw_fault(MODEL_ACK_LOSS, &qp->random))
        qp->sq.acknowledged = wqe->sequence;
}

/* Under a schedule an ACK is in flight until its request completes, so a fault can lose it. */
static enum model_reach return_path_reach(const struct qp *qp, const struct wqe *wqe)
{
    return wqe->plan ? model_reach(wqe->responder_port, qp->port) : MODEL_REACHED;
}

bool ack_has_arrived(struct qp *qp, const struct wqe *wqe)
{
    if (!wqe->responder_port)
        return true;
    if (return_path_reach(qp, wqe) != MODEL_REACHED)
        qp->sq.acknowledged = wqe->sequence - 1;
    return !is_after(wqe->sequence, qp->sq.acknowledged);
}

static void describe_loss(struct request *request, const struct wqe *wqe)
{
    enum model_reach reach = return_path_reach(request->qp, wqe);
    request_dropped(request, "it has executed, but its ACK was lost: %s",
                    reach == MODEL_REACHED ? "the `ack-loss` fault dropped it"
                                           : model_reach_text(reach));
}

static bool is_acknowledged_again(struct request *request, const struct wqe *wqe)
{
    struct qp *qp = request->qp;
    if (transmit_duplicate(request) != DONE)
        return false;
    if (model_draw_fault(MODEL_ACK_LOSS, &qp->random)) {
        describe_loss(request, wqe);
        return false;
    }
    qp->sq.acknowledged = qp->sq.executed;
    return true;
}

uint64_t ack_await(struct request *request, const struct wqe *wqe, uint64_t now_ns)
{
    struct send_queue *sq = &request->qp->sq;
    if (LIKELY(ack_has_arrived(request->qp, wqe)))
        return 0;
    if (request->qp->crosses_wire)
        return NO_DEADLINE; /* wire_requester.c has the timer. */
    if (sq->ack_deadline_ns > now_ns)
        return sq->ack_deadline_ns;
    if (!sq->ack_deadline_ns)
        describe_loss(request, wqe);
    else if (retry_runs_out(request, ++sq->ack_timeouts) || is_acknowledged_again(request, wqe))
        return 0;
    return sq->ack_deadline_ns = start_ack_timer(request, sq->ack_timeouts);
}
