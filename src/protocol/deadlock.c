#include "protocol/deadlock.h"

#include "protocol/control.h"
#include "protocol/intake.h"

#define SHORT_OF_INTAKE_NS VBI_MS /* before the first probe, when some message did not fit */
#define OUTRANKS_COLLECTIVES ((uint64_t)1 << 63)
enum {
    FIRST_PROBE_SHARE = 40, /* of the timeout */
    LONGEST_GAP_SHARE = 4,
    HOPS_MAX = 1 << 20,

    CYCLE_TEXT_MAX = 1024
};

enum {
    HAS_TIMED_CALL = 1,
    MAY_TAKE_IN = 2, /* a member has yet to give its waiting peer a share of intake */
    HAS_OTHER_THAN_SENDS = 4,
    HAS_OTHER_THAN_COLLECTIVES = 8,
    HAS_OTHER_THREADS = 16
};

static struct vbi_deadlock_watch *watch_of(const struct vbi_blocked_call *call)
{
    return &call->awaited->worker->deadlock;
}

static int64_t timeout_ns(const struct vbi_blocked_call *call)
{
    return call->awaited->worker->tuning.timeout_ms * VBI_MS;
}

static uint32_t consumed_there(const struct vbi_conn *conn)
{
    return conn->streams[0].allowed + conn->streams[1].allowed - VBI_STREAMS * conn->terms.window;
}

static uint32_t frames_in(const struct vbi_conn *conn)
{
    return conn->in.next - conn->probes.idle_in;
}

static uint32_t frames_out(const struct vbi_conn *conn)
{
    return conn->next_seq - conn->probes.idle_out;
}

static uint32_t traffic_of(const struct vbi_conn *conn)
{
    return frames_in(conn) + frames_out(conn) + consumed_there(conn);
}

static bool lacks_credits(const struct vbi_conn *conn)
{
    if (!vbi_conn_has_pending(conn))
        return false;
    const struct vbi_rail *rail = conn->rails[0];
    for (unsigned i = 0; i < rail->link->lane_count; i++)
        if (rail->credits[i].sent == rail->credits[i].allowed)
            return true;
    return false;
}

/* Whether this end will do nothing more for the peer until one of the two programs does. */
static bool is_quiet(const struct vbi_conn *conn)
{
    return conn->state == VBI_ESTABLISHED && conn->close_state == VBI_OPEN &&
           !vbi_conn_has_begun_ops(conn, VBI_OP_AWAITS_CTS) && vbi_list_empty(&conn->in.early) &&
           !conn->recovery.resend && !vbi_conn_owes(conn, VBI_CREDIT) &&
           !vbi_listed(&conn->blocked_node) && !vbi_listed(&conn->runnable_node) &&
           !lacks_credits(conn);
}

/* These share a stream, which a failure of either leaves out of step. */
static bool is_collective(const struct vbi_blocked_call *call)
{
    return call->in == VBI_IN_COLLECTIVE || call->in == VBI_IN_CONNECT_QP;
}

static void add_step(struct vbi_deadlock_probe *probe, const struct vbi_blocked_call *call)
{
    if (probe->hops < VBI_STEPS_NAMED)
        probe->steps[probe->hops] = call->in | (uint32_t)(call->awaited->rank + 1) << 8;
    probe->hops++;
    probe->flags |=
        (call->is_timed || call->awaited->worker->callbacks.open_calls ? HAS_TIMED_CALL : 0) |
        (call->in != VBI_IN_SEND && call->in != VBI_IN_FLUSH ? HAS_OTHER_THAN_SENDS : 0) |
        (is_collective(call) ? 0 : HAS_OTHER_THAN_COLLECTIVES);
}

static void wire_probe(struct vbi_wire wire, struct vbi_deadlock_probe *probe)
{
    VBI_FIELD(&wire, probe->origin);
    VBI_FIELD(&wire, probe->marker);
    VBI_FIELD(&wire, probe->hops);
    VBI_FIELD(&wire, probe->flags);
    VBI_FIELD(&wire, probe->frames);
    VBI_FIELD(&wire, probe->consumed);
    for (int i = 0; i < VBI_STEPS_NAMED; i++)
        VBI_FIELD(&wire, probe->steps[i]);
}

static bool send_probe(struct vbi_conn *conn, struct vbi_deadlock_probe *probe)
{
    if (conn->probes.is_unanswered || !is_quiet(conn))
        return false;
    uint8_t body[VBI_DEADLOCK_PROBE_BYTES];
    probe->frames = frames_in(conn);
    probe->consumed = consumed_there(conn);
    wire_probe(vbi_writer(body, sizeof body), probe);
    conn->probes.is_unanswered = vbi_send_control(conn, VBI_DEADLOCK_PROBE, body, sizeof body) == 0;
    return conn->probes.is_unanswered;
}

/* False if the probe is stale: its sender had not yet seen all of this end's frames. */
static bool read_probe(const struct vbi_conn *conn, struct vbi_deadlock_probe *probe)
{
    wire_probe(vbi_reader(conn->probes.heard, sizeof conn->probes.heard), probe);
    return probe->hops && probe->hops < HOPS_MAX && probe->frames == frames_out(conn) &&
           probe->consumed == conn->streams[0].consumed + conn->streams[1].consumed;
}

static const char *call_name(unsigned in)
{
    static const char *const names[VBI_BLOCKING_CALLS] = {
        [VBI_IN_SEND] = "vb_send()",
        [VBI_IN_RECV] = "vb_recv()",
        [VBI_IN_FLUSH] = "vb_flush()",
        [VBI_IN_ONE_SIDED] = "a put, a get or an atomic",
        [VBI_IN_COLLECTIVE] = "a collective call",
        [VBI_IN_CONNECT_QP] = "vb_connect_qp()",
        [VBI_IN_FLUSH_OF_RECEIVES] = "vb_flush(), behind a VB_QUIET receive,",
    };
    return in < VBI_BLOCKING_CALLS && names[in] ? names[in] : "a call";
}

static const char *describe_cycle(const struct vbi_blocked_call *call, char text[CYCLE_TEXT_MAX])
{
    const struct vbi_deadlock_probe *cycle = &watch_of(call)->cycle;
    snprintf(text, CYCLE_TEXT_MAX, "this process waits in %s for %s", call_name(call->in),
             call->awaited->peer);
    for (uint32_t i = 1; i < VBI_MIN(cycle->hops, VBI_STEPS_NAMED); i++) {
        char whom[32] = "this process";
        int rank = (int)(cycle->steps[i] >> 8) - 1;
        if (i + 1 < cycle->hops)
            snprintf(whom, sizeof whom, rank < 0 ? "another peer" : "rank %d", rank);
        vbi_text_add(text, CYCLE_TEXT_MAX, ", which waits in %s for %s",
                     call_name(cycle->steps[i] & UINT8_MAX), whom);
    }
    if (cycle->hops == 1)
        vbi_text_add(text, CYCLE_TEXT_MAX, ", which is this process");
    else if (cycle->hops > VBI_STEPS_NAMED)
        vbi_text_add(text, CYCLE_TEXT_MAX, ", and so on round a cycle of %" PRIu32, cycle->hops);
    return text;
}

static int fail_deadlocked(const struct vbi_blocked_call *call)
{
    char text[CYCLE_TEXT_MAX];
    uint64_t budget = call->awaited->worker->tuning.intake_bytes;
    if (!(watch_of(call)->cycle.flags & HAS_OTHER_THAN_SENDS))
        return vbi_fail(VB_ETIMEDOUT, "both-sending",
                        "deadlock: %s, and none can take in more (here at most %" PRIu64
                        " bytes from a peer). Receive before sending, use VB_ASYNC, or raise "
                        "intake_bytes",
                        describe_cycle(call, text), budget);
    return vbi_fail(VB_ETIMEDOUT, "deadlock",
                    "deadlock: %s. Change the order of these calls, or make one of them VB_ASYNC",
                    describe_cycle(call, text));
}

int vbi_deadlock_annotate(const struct vbi_blocked_call *call, int code)
{
    char text[CYCLE_TEXT_MAX];
    if (!call->awaited || watch_of(call)->call != call || !watch_of(call)->has_cycle)
        return code;
    vbi_set_error(vb_error_id(), "%s. Note that %s", vb_error(), describe_cycle(call, text));
    return code;
}

/* A failed collective call breaks its group, so any other call in the cycle fails instead. */
static int judge_cycle(const struct vbi_blocked_call *call, const struct vbi_deadlock_probe *probe,
                       int64_t now)
{
    struct vbi_deadlock_watch *watch = watch_of(call);
    watch->cycle = *probe;
    watch->has_cycle = true;
    if (probe->flags & (HAS_TIMED_CALL | MAY_TAKE_IN | HAS_OTHER_THREADS) ||
        (is_collective(call) && probe->flags & HAS_OTHER_THAN_COLLECTIVES) ||
        vbi_program_has_other_threads()) { /* That is slow, and most probes never come back. */
        watch->cycle_since = 0;
        return 0;
    }
    if (!watch->cycle_since)
        watch->cycle_since = now;
    int64_t fails_at = watch->cycle_since + timeout_ns(call);
    watch->probe_at = VBI_MIN(watch->probe_at, fails_at);
    return now >= fails_at ? fail_deadlocked(call) : 0;
}

static uint64_t origin_of(const struct vbi_blocked_call *call)
{
    struct vbi_deadlock_watch *watch = watch_of(call);
    if (!watch->origin)
        watch->origin = (vbi_random() & ~OUTRANKS_COLLECTIVES) | 1 |
                        (is_collective(call) ? 0 : OUTRANKS_COLLECTIVES);
    return watch->origin;
}

/* Of two waiting probes the higher origin is forwarded, so one always completes a cycle. */
static void pass_on(const struct vbi_blocked_call *call, struct vbi_deadlock_probe *probe)
{
    struct vbi_deadlock_watch *watch = watch_of(call);
    if (probe->marker == origin_of(call) ||
        (watch->has_onward && watch->onward.origin > probe->origin))
        return;
    if (!(probe->hops & (probe->hops - 1))) /* Brent's cycle detection */
        probe->marker = watch->origin;
    add_step(probe, call);
    if (!(probe->flags & HAS_OTHER_THREADS) && vbi_program_has_other_threads())
        probe->flags |= HAS_OTHER_THREADS;
    watch->onward = *probe;
    watch->has_onward = true;
}

static int handle_probe(const struct vbi_blocked_call *call, struct vbi_conn *from, int64_t now)
{
    struct vbi_deadlock_watch *watch = watch_of(call);
    struct vbi_deadlock_probe probe = {0};
    bool waits_for_us = read_probe(from, &probe) && is_quiet(from);
    if (from->state != VBI_ESTABLISHED || from->recovery.resend ||
        from->close_state == VBI_SENT_CLOSE || vbi_send_counts(from, VBI_DEADLOCK_ACK) < 0)
        return 0;
    vbi_unlist(&from->probes.node);
    if (!waits_for_us)
        return 0;
    bool is_own = watch->origin && probe.origin == watch->origin;
    from->intake.has_own_share |= is_own;
    if (from->intake.has_own_share && vbi_take_in_from(from))
        return 1;
    if (is_own)
        return judge_cycle(call, &probe, now);
    if (vbi_intake_lacks_share(from)) {
        probe.flags |= MAY_TAKE_IN;
        watch->probe_at = now;
    }
    pass_on(call, &probe);
    return 0;
}

void vbi_deadlock_begin(const struct vbi_blocked_call *call, int64_t now)
{
    struct vbi_deadlock_watch *watch = watch_of(call);
    watch->call = call;
    watch->traffic = traffic_of(call->awaited);
    watch->origin = 0;
    watch->has_onward = watch->has_cycle = false;
    watch->cycle_since = 0;
    bool is_short_of_intake = !vbi_list_empty(&call->awaited->worker->unfit);
    watch->gap_ns = is_short_of_intake ? SHORT_OF_INTAKE_NS : timeout_ns(call) / FIRST_PROBE_SHARE;
    watch->probe_at = now + watch->gap_ns;
}

static void send_own(const struct vbi_blocked_call *call, int64_t now)
{
    struct vbi_deadlock_watch *watch = watch_of(call);
    struct vbi_deadlock_probe probe = {.origin = origin_of(call)};
    add_step(&probe, call);
    send_probe(call->awaited, &probe);
    watch->gap_ns = VBI_MIN(2 * watch->gap_ns, timeout_ns(call) / LONGEST_GAP_SHARE);
    watch->probe_at = now + watch->gap_ns;
}

int vbi_deadlock_watch(const struct vbi_blocked_call *call, int64_t now)
{
    struct vbi_conn *awaited = call->awaited;
    struct vbi_deadlock_watch *watch = watch_of(call);
    if (watch->call != call || watch->traffic != traffic_of(awaited))
        vbi_deadlock_begin(call, now);
    VBI_EACH_SAFE (from, &awaited->worker->probed, struct vbi_conn, probes.node) {
        int rc = handle_probe(call, from, now);
        if (rc)
            return rc;
    }
    if (now >= vbi_deadlock_due(call))
        send_own(call, now);
    if (watch->has_onward && send_probe(awaited, &watch->onward))
        watch->has_onward = false;
    return 0;
}

int64_t vbi_deadlock_due(const struct vbi_blocked_call *call)
{
    return call->awaited->probes.is_unanswered ? VBI_NEVER : watch_of(call)->probe_at;
}
