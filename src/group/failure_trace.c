#include "group/failure_trace.h"

#include "protocol/close.h"

#define PATIENCE_MAX_NS (1000 * VBI_MS)

/*
 * An alert:  type (1)  fault (1)  culprit (2)  reporter (2)  timeout (4)  two signatures
 *
 * A question or an answer has its sender's call as the reporter's, and a timeout if it is urgent.
 */
enum alert_type {
    QUESTION,
    ANSWER_IN_CALL,
    ANSWER_OUTSIDE,
    VERDICT
};

struct vbi_partner {
    struct vbi_signature call; /* as it last said */
    bool is_in_call;
    bool owes_answer, was_urged;
    uint32_t asked_in;    /* the number of our call, to which `was_urged` and the next belong */
    int64_t absent_since; /* the first question that it has not answered from within a call */
};

static void wire_signature(struct vbi_wire *wire, struct vbi_signature *call)
{
    VBI_FIELD(wire, call->number);
    VBI_FIELD(wire, call->kind);
    VBI_FIELD(wire, call->operands);
    VBI_FIELD(wire, call->root);
    VBI_FIELD(wire, call->len);
}

static void wire_alert(struct vbi_wire wire, uint8_t type, struct vbi_finding *body)
{
    VBI_FIELD(&wire, type);
    VBI_FIELD(&wire, body->fault);
    VBI_FIELD(&wire, body->culprit);
    VBI_FIELD(&wire, body->reporter);
    VBI_FIELD(&wire, body->timeout_ms);
    wire_signature(&wire, &body->culprit_call);
    wire_signature(&wire, &body->reporter_call);
}

static void send_alert(struct vbi_conn *conn, enum alert_type type, struct vbi_finding *body)
{
    wire_alert(vbi_writer(conn->alert, sizeof conn->alert), type, body);
    vbi_conn_owe(conn, VBI_ALERT);
}

/* NULL if neither end has used it. */
static struct vbi_conn *conn_to(const vb_group *group, int rank)
{
    return group->eps[rank] ? &group->eps[rank]->conn : NULL;
}

static void answer(vb_group *group, struct vbi_conn *conn, uint32_t overdue_ms)
{
    struct vbi_trace *trace = &group->trace;
    if (trace->verdict.fault) {
        vbi_stream_abandon(&conn->streams[VBI_PRIVATE_STREAM]);
        send_alert(conn, VERDICT, &trace->verdict);
        return;
    }
    /* A paused rank is as absent as one that has yet to make the call. */
    if (trace->is_paused) {
        send_alert(conn, ANSWER_OUTSIDE, &(struct vbi_finding){0});
        return;
    }
    if (trace->is_in_call && overdue_ms && !trace->overdue_ms) {
        trace->overdue_ms = overdue_ms;
        trace->has_news = true;
    }
    /* An unsent question of ours must not be replaced, and it carries the same facts. */
    if (!vbi_conn_owes(conn, VBI_ALERT))
        send_alert(conn, trace->is_in_call ? ANSWER_IN_CALL : ANSWER_OUTSIDE,
                   &(struct vbi_finding){.reporter_call = trace->call});
}

static void note_state(struct vbi_partner *partner, const struct vbi_signature *call,
                       bool is_in_call)
{
    partner->call = *call;
    partner->is_in_call = is_in_call;
    partner->owes_answer = false;
    if (is_in_call)
        partner->absent_since = 0;
}

int vbi_trace_on_alert(vb_group *group, int rank, const uint8_t alert[VBI_ALERT_BYTES])
{
    struct vbi_trace *trace = &group->trace;
    struct vbi_conn *conn = conn_to(group, rank);
    struct vbi_finding body;
    wire_alert(vbi_reader(alert, VBI_ALERT_BYTES), 0, &body);
    if (alert[0] < VERDICT) {
        if (trace->partners)
            note_state(&trace->partners[rank], &body.reporter_call, alert[0] != ANSWER_OUTSIDE);
        if (alert[0] == QUESTION)
            answer(group, conn, body.timeout_ms);
        else
            trace->has_news = true;
    } else if (alert[0] > VERDICT || !body.fault || body.fault >= VBI_FAULTS ||
               body.culprit >= group->size || body.reporter >= group->size) {
        return vbi_violation(conn, "it sent an alert that means nothing");
    } else {
        if (!trace->verdict.fault)
            trace->verdict = body;
        trace->has_news = true;
        vbi_stream_abandon(&conn->streams[VBI_PRIVATE_STREAM]);
    }
    return 0;
}

int64_t vbi_trace_patience_ns(uint32_t timeout_ms)
{
    return VBI_MIN(timeout_ms * VBI_MS / 2, PATIENCE_MAX_NS);
}

static void ask(vb_group *group, int rank, int64_t now)
{
    struct vbi_trace *trace = &group->trace;
    struct vbi_partner *partner = &trace->partners[rank];
    bool urges = trace->overdue_ms && !partner->was_urged;
    if (!partner->absent_since)
        partner->absent_since = now;
    /* Questions must not pile up in the buffers of a rank that is computing. */
    if (partner->owes_answer && !urges)
        return;
    partner->owes_answer = true;
    partner->was_urged |= urges;
    send_alert(
        conn_to(group, rank), QUESTION,
        &(struct vbi_finding){.timeout_ms = trace->overdue_ms, .reporter_call = trace->call});
}

void vbi_trace_review(vb_group *group, int rank, bool asks, int64_t now)
{
    struct vbi_trace *trace = &group->trace;
    if (!trace->partners)
        trace->partners = calloc(group->size, sizeof *trace->partners);
    if (!trace->partners) {
        (void)vbi_no_memory();
        vbi_trace_blame(group, VBI_FAULT_GAVE_UP, group->rank);
        return;
    }
    struct vbi_partner *partner = &trace->partners[rank];
    if (partner->asked_in != trace->call.number)
        *partner = (struct vbi_partner){.asked_in = trace->call.number,
                                        .owes_answer = partner->owes_answer};

    /* Its answer came behind all that it sent before, so nothing is still on the way. */
    int32_t ahead = partner->call.kind ? (int32_t)(partner->call.number - trace->call.number) : -1;
    if (ahead == 0 && !vbi_signatures_match(&partner->call, &trace->call))
        vbi_trace_disagree(group, rank, &trace->call, &partner->call);
    else if (ahead > 0 || (ahead == 0 && !partner->is_in_call))
        vbi_trace_blame(group, VBI_FAULT_MISFIT, rank);
    else if (trace->overdue_ms && partner->absent_since &&
             now - partner->absent_since >= vbi_trace_patience_ns(trace->overdue_ms))
        vbi_trace_blame(group, VBI_FAULT_ABSENT, rank);
    else if (asks || (trace->overdue_ms && !partner->was_urged))
        ask(group, rank, now);
}

void vbi_trace_blame(vb_group *group, enum vbi_fault fault, int rank)
{
    struct vbi_trace *trace = &group->trace;
    if (trace->verdict.fault)
        return;
    trace->verdict = (struct vbi_finding){.fault = fault,
                                          .culprit = rank,
                                          .reporter = group->rank,
                                          .timeout_ms = trace->overdue_ms,
                                          .reporter_call = trace->call};
    if (fault == VBI_FAULT_MISSING)
        trace->verdict.timeout_ms = group->service->join_timeout_ns / VBI_MS;
    else if (fault == VBI_FAULT_LOST || (fault >= VBI_FAULT_GAVE_UP && fault <= VBI_FAULT_NO_PATH))
        vbi_error_save(&trace->detail, VB_EPEER);
}

void vbi_trace_disagree(vb_group *group, int rank, const struct vbi_signature *ours,
                        const struct vbi_signature *theirs)
{
    struct vbi_finding *verdict = &group->trace.verdict;
    if (verdict->fault)
        return;
    vbi_trace_blame(group, VBI_FAULT_DISAGREES, rank);
    verdict->reporter_call = *ours;
    verdict->culprit_call = *theirs;
}

static bool may_hear(const vb_group *group, int rank)
{
    const struct vbi_finding *verdict = &group->trace.verdict;
    if (rank == group->rank)
        return false;
    switch (verdict->fault) {
    case VBI_FAULT_LOST:
    case VBI_FAULT_LEFT:
    case VBI_FAULT_ABSENT:
    case VBI_FAULT_MISSING:
        return rank != verdict->culprit;
    case VBI_FAULT_NO_PATH:
        return !(rank == verdict->culprit && group->rank == verdict->reporter) &&
               !(rank == verdict->reporter && group->rank == verdict->culprit);
    default:
        return true;
    }
}

void vbi_trace_spread(vb_group *group)
{
    group->trace.has_spread = true;
    for (int distance = 1; distance < group->size; distance *= 2) {
        int rank = (group->rank + distance) % group->size;
        vb_ep *ep;
        if (!group->is_closing && may_hear(group, rank) && vbi_group_ep(group, rank, &ep) == 0)
            vbi_ep_use(ep);
    }
    for (int rank = 0; rank < group->size; rank++) {
        struct vbi_conn *conn = conn_to(group, rank);
        if (!conn || rank == group->rank)
            continue;
        vbi_stream_abandon(&conn->streams[VBI_PRIVATE_STREAM]);
        send_alert(conn, VERDICT, &group->trace.verdict);
    }
}

bool vbi_trace_is_spreading(const vb_group *group)
{
    for (int rank = 0; rank < group->size; rank++) {
        const struct vbi_conn *conn = conn_to(group, rank);
        if (conn && vbi_conn_owes(conn, VBI_ALERT) && conn->state != VBI_ENDED &&
            may_hear(group, rank))
            return true;
    }
    return false;
}

void vbi_trace_forget_questions(vb_group *group)
{
    struct vbi_trace *trace = &group->trace;
    trace->overdue_ms = 0;
    for (int rank = 0; trace->partners && rank < group->size; rank++)
        trace->partners[rank].asked_in = 0;
}

static int word_verdict(const struct vbi_trace *trace)
{
    const struct vbi_finding *verdict = &trace->verdict;
    const char *detail = trace->detail.text ? trace->detail.text : "";
    const char *colon = *detail ? ": " : "";
    unsigned culprit = verdict->culprit, reporter = verdict->reporter;
    char call[VBI_SIGNATURE_TEXT_MAX], other[VBI_SIGNATURE_TEXT_MAX];
    vbi_signature_text(&verdict->reporter_call, call);
    switch (verdict->fault) {
    case VBI_FAULT_LOST:
        return vbi_fail(
            VB_EPEER, "rank-lost",
            "rank %u died, fell silent or cannot be reached, as rank %u found in %s%s%s", culprit,
            reporter, call, colon, detail);
    case VBI_FAULT_MISSING:
        return vbi_fail(VB_EPEER, "rank-lost",
                        "rank %u has not joined the job within %u ms, as rank %u found in %s; see "
                        "that it was started and calls vb_group_join(), or raise "
                        "VERBENA_JOIN_TIMEOUT_MS",
                        culprit, verdict->timeout_ms, reporter, call);
    case VBI_FAULT_NO_PATH:
        /* A launcher ends the job at the first exit, so the reporter's detail may never be seen. */
        return vbi_fail(VB_EUNREACH, "rank-unreachable",
                        "rank %u and rank %u have no path between them, as rank %u found in %s; "
                        "collective calls need one between every two ranks. %s",
                        VBI_MIN(culprit, reporter), VBI_MAX(culprit, reporter), reporter, call,
                        *detail ? detail
                                : "Test the path with `verbena doctor HOST`, or allow tcp at both "
                                  "ends (VERBENA_TRANSPORTS)");
    case VBI_FAULT_LEFT:
        return vbi_fail(
            VB_EPEER, "rank-left",
            "rank %u left the group while rank %u needed it for %s; every rank must make "
            "every collective call before vb_group_free() or vb_close()",
            culprit, reporter, call);
    case VBI_FAULT_ABSENT:
        return vbi_fail(VB_ETIMEDOUT, "rank-absent",
                        "rank %u kept rank %u waiting in %s, past a timeout of %u ms; it is "
                        "suspended, or busy with something else",
                        culprit, reporter, call, verdict->timeout_ms);
    case VBI_FAULT_DISAGREES:
        return vbi_fail(VB_EINVAL, "ranks-disagree",
                        "rank %u made %s, but rank %u made %s; all ranks must make the same "
                        "collective calls in the same order",
                        culprit, vbi_signature_text(&verdict->culprit_call, other), reporter, call);
    case VBI_FAULT_MISFIT:
        return vbi_fail(VB_EINVAL, "ranks-disagree",
                        "rank %u did not send or take what rank %u expected in %s; the two "
                        "disagree on the operation, its root or a length",
                        culprit, reporter, call);
    case VBI_FAULT_DEADLOCK:
        return vbi_fail(VB_ETIMEDOUT, "deadlock",
                        "rank %u found %s in a cycle of calls that wait for each other%s%s",
                        reporter, call, colon, detail);
    case VBI_FAULT_INTERRUPTED:
        return vbi_fail(VB_EPEER, "rank-failed",
                        "rank %u was interrupted in %s, and could not stop or resume it in time",
                        culprit, call);
    default:
        return vbi_fail(VB_EPEER, "rank-failed", "rank %u had to give up %s%s%s", culprit, call,
                        colon, detail);
    }
}

int vbi_trace_raise(const vb_group *group)
{
    if (group->is_closing)
        return vbi_group_fail_closed("a collective call");
    int rc = word_verdict(&group->trace);
    if (!group->job_ranks)
        return rc;
    unsigned culprit = group->trace.verdict.culprit, reporter = group->trace.verdict.reporter;
    char other[64] = "";
    if (reporter != culprit)
        snprintf(other, sizeof other, ", and its rank %u is rank %u", reporter,
                 group->job_ranks[reporter]);
    return vbi_fail(rc, vb_error_id(),
                    "%s\nThis group is a part: its rank %u is rank %u of the job%s", vb_error(),
                    culprit, group->job_ranks[culprit], other);
}

const char *vb_group_error(const vb_group *given)
{
    vb_group *group = (vb_group *)given;
    if (!group)
        return NULL;
    if (vbi_ctx_enter(group->ctx, "vb_group_error()") < 0)
        return vb_error();
    struct vbi_error *worded = &group->trace.worded;
    if (group->trace.verdict.fault && !worded->text) {
        struct vbi_last_error before;
        vbi_error_set_aside(&before);
        vbi_error_save(worded, vbi_trace_raise(group));
        vbi_error_put_back(&before);
    }
    const char *text = worded->text || !worded->code ? worded->text : vb_strerror(worded->code);
    vbi_worker_leave(&group->ctx->worker);
    return text;
}
