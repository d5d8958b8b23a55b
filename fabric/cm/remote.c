#include "cm/remote.h"

#include "base/hash.h"
#include "cm/dispatch.h"
#include "cm/encode.h"
#include "cm/ids.h"
#include "cm/owners.h"
#include "cm/query.h"
#include "control/service_thread.h"
#include "engine/wire.h"
#include "shared/objects.h"

#include <stdlib.h>
#include <sys/param.h>

enum {
    FIRST_RETRY_MS = 32,
    /* The kernel reports a SIDR_REQ again if it crosses the answer, so repeat one less eagerly. */
    FIRST_DATAGRAM_RETRY_MS = 256,
    TIMER_STEP_MS = 8, /* each tick visits every id */
    PROBE_MS = 4000,
    PROBES_PER_TICK = 64,
    PROBE_SPACING_MS = 4,
    MAX_IN_TIMEWAIT = 2048,
    BUCKETS = 4096
};

static struct cm_remote *remotes[CM_OWNER_SLOTS];
static LIST_HEAD(, cm_remote) buckets[BUCKETS], waiting;
static TAILQ_HEAD(, cm_remote) timewait = TAILQ_HEAD_INITIALIZER(timewait);
static unsigned timewait_count, probes;
static bool is_started;

int cm_start_wire(void)
{
    int error = cm_open_owners();
    if (error)
        return cm_refuse(error, "cannot map the table of communication ids");
    is_started = true;
    control_lock();
    error = service_start(); /* a listener on the wildcard has opened no device yet */
    control_unlock();
    return error ? error : wire_start();
}

static struct cm_remote *new_remote(uint32_t local_id, struct cm_end *local,
                                    const struct cm_end *peer, const struct cm_path *path)
{
    struct cm_remote *remote = local_id ? malloc(sizeof *remote) : NULL;
    if (!remote) {
        if (local_id)
            cm_release_claim(local_id);
        return NULL;
    }
    *remote = (struct cm_remote){
        .local_id = local_id,
        .remote_id = peer->communication_id,
        .route = {peer->address.ip, path->traffic_class, CM_ROUTED_HOP_LIMIT},
        .heard_ns = monotonic_ns(),
    };
    local->communication_id = local_id;
    local->transaction = cm_random();
    local->psn = cm_random() & CM_PSN_MASK;
    return remotes[local_id % CM_OWNER_SLOTS] = remote;
}

int cm_open_remote(struct cm_id *id)
{
    int error = cm_start_wire();
    if (error || new_remote(cm_claim_to_request(), &id->local, &id->peer, &id->path))
        return error;
    return cm_refuse(ENOMEM, "out of memory, or this address has too many connections");
}

struct cm_remote *cm_admit_remote(struct cm_message *request)
{
    const struct cm_end *peer = &request->from;
    return new_remote(cm_claim_to_answer(peer->address.ip, peer->communication_id), &request->to,
                      peer, &request->path);
}

struct cm_remote *cm_find_remote(uint32_t local_id)
{
    struct cm_remote *remote = remotes[local_id % CM_OWNER_SLOTS];
    return remote && remote->local_id == local_id ? remote : NULL;
}

struct cm_remote *cm_remote_of(const struct cm_id *id)
{
    return id->peer.is_across_wire ? cm_find_remote(id->local.communication_id) : NULL;
}

static void leave_bucket(struct cm_remote *remote)
{
    if (remote->is_in_bucket)
        LIST_REMOVE(remote, in_bucket);
    remote->is_in_bucket = false;
}

struct cm_remote *cm_note_remote_qpn(struct cm_remote *remote, uint32_t qpn)
{
    struct model_ip address = remote->route.address;
    unsigned bucket = hash_bytes(qpn, &address, sizeof address) % BUCKETS;
    struct cm_remote *old = LIST_FIRST(&buckets[bucket]);
    while (old && (old->qpn != qpn || !model_ip_equal(old->route.address, address)))
        old = LIST_NEXT(old, in_bucket);
    if (old)
        leave_bucket(old);
    remote->qpn = qpn;
    remote->is_in_bucket = true;
    LIST_INSERT_HEAD(&buckets[bucket], remote, in_bucket);
    return old;
}

static bool awaits_drep(const struct cm_remote *remote)
{
    return remote->awaits_answer && remote->last.type == MAD_DREQ;
}

void cm_stop_repeating(struct cm_remote *remote)
{
    if (awaits_drep(remote))
        final_packet_drop(&remote->final);
    if (remote->awaits_answer)
        LIST_REMOVE(remote, in_waiting);
    remote->awaits_answer = false;
}

void cm_send_last(struct cm_remote *remote)
{
    remote->sent_ns = monotonic_ns();
    cm_send_mad(&remote->route, &remote->last);
}

/* Each waits a little less, at random, or a burst that overflowed the peer would do so again. */
static void repeat_after(struct cm_remote *remote, uint64_t now_ms, unsigned interval_ms)
{
    unsigned early_ms = remote->local_id % (interval_ms / 2);
    remote->interval_ms = interval_ms;
    remote->due_ms = round_up(now_ms + interval_ms - early_ms, TIMER_STEP_MS);
}

static void await_answer(struct cm_remote *remote)
{
    uint64_t now_ms = cm_now_ms();
    remote->awaits_answer = true;
    remote->give_up_ms = now_ms + CM_TIMEOUT_MS;
    LIST_INSERT_HEAD(&waiting, remote, in_waiting);
    repeat_after(remote, now_ms,
                 remote->last.type == MAD_SIDR_REQ ? FIRST_DATAGRAM_RETRY_MS : FIRST_RETRY_MS);
    cm_tick_by(remote->due_ms);
}

void cm_send_remote(const struct cm_message *message)
{
    struct cm_remote *remote = cm_find_remote(message->from.communication_id);
    if (!remote)
        return;
    cm_stop_repeating(remote);
    cm_encode(message, &remote->last);
    remote->has_sent = true;
    if (remote->last.type == MAD_DREQ)
        wire_drain(); /* ACKs that are held back go first */
    cm_send_last(remote);
    if (message->type == CM_REQUEST || remote->last.type == MAD_REP ||
        remote->last.type == MAD_DREQ)
        await_answer(remote);
}

static void set_final(struct cm_remote *remote, const struct cm_message *farewell)
{
    struct mad mad;
    uint8_t bytes[MAD_BYTES];
    cm_encode(farewell, &mad);
    struct packet packet = mad_write(&mad, bytes);
    if (!final_packet_set(&remote->final, &remote->route, &packet))
        model_explain("rdma_cm: %s will not be told if this process is killed: there is no room "
                      "for another final packet",
                      MODEL_IP_TEXT(remote->route.address));
}

/* With many connections each is probed less often, so that all have their turn. */
static unsigned probe_interval_ms(void)
{
    return MAX(PROBE_MS, cm_handle_limit() * PROBE_SPACING_MS);
}

/* Spread over the interval, so that some connection is always about to be probed. */
static unsigned first_probe_ms(const struct cm_remote *remote)
{
    return PROBE_MS + remote->local_id % (probe_interval_ms() - PROBE_MS + 1);
}

/* A DREQ stays the final packet until it is answered, even if its id is destroyed. */
void cm_track_remote(const struct cm_id *id, const struct cm_message *farewell)
{
    struct cm_remote *remote = cm_remote_of(id);
    if (!remote)
        return;
    remote->token = id->local.token;
    if (id->state == CM_ESTABLISHED && !remote->awaits_answer)
        remote->due_ms = cm_now_ms() + first_probe_ms(remote);
    if (farewell)
        set_final(remote, farewell);
    else if (!awaits_drep(remote))
        final_packet_drop(&remote->final);
    if (!farewell && !awaits_drep(remote))
        cm_stop_repeating(remote);
}

static void forget(struct cm_remote *remote)
{
    cm_stop_repeating(remote);
    final_packet_drop(&remote->final);
    cm_release_claim(remote->local_id);
    remotes[remote->local_id % CM_OWNER_SLOTS] = NULL;
    free(remote);
}

static void forget_oldest(void)
{
    struct cm_remote *remote = TAILQ_FIRST(&timewait);
    TAILQ_REMOVE(&timewait, remote, in_timewait);
    timewait_count--;
    forget(remote);
}

void cm_retire_remote(struct cm_remote *remote)
{
    if (!remote->token && !remote->has_sent) {
        forget(remote);
        return;
    }
    remote->token = 0;
    leave_bucket(remote);
    remote->forget_ms = cm_now_ms() + CM_TIMEOUT_MS;
    TAILQ_INSERT_TAIL(&timewait, remote, in_timewait);
    if (++timewait_count > MAX_IN_TIMEWAIT)
        forget_oldest();
    cm_start_ticking();
}

static void repeat(struct cm_remote *remote, uint64_t now_ms)
{
    unsigned interval_ms = MIN(2 * remote->interval_ms, CM_RETRY_MS);
    if (interval_ms == CM_RETRY_MS && remote->interval_ms < CM_RETRY_MS && !remote->has_had_mra &&
        remote->last.type != MAD_DREQ)
        model_explain("rdma_cm: %s has not answered our %s yet; if it stays silent, see whether a "
                      "firewall drops UDP port %d",
                      MODEL_IP_TEXT(remote->route.address), mad_name(remote->last.type),
                      ROCE_UDP_PORT);
    cm_send_last(remote);
    repeat_after(remote, now_ms, interval_ms);
}

void cm_probe_remote(const struct cm_id *id, uint64_t now_ms)
{
    struct cm_remote *remote = cm_remote_of(id);
    if (!remote || remote->awaits_answer || now_ms < remote->due_ms || probes == PROBES_PER_TICK)
        return;
    probes++;
    cm_send_last(remote);
    remote->due_ms = now_ms + probe_interval_ms();
}

bool cm_tick_remotes(uint64_t now_ms)
{
    uint64_t next_ms = UINT64_MAX;
    probes = 0;
    while (timewait_count && now_ms >= TAILQ_FIRST(&timewait)->forget_ms)
        forget_oldest();
    for (struct cm_remote *remote = LIST_FIRST(&waiting), *next; remote; remote = next) {
        next = LIST_NEXT(remote, in_waiting);
        if (now_ms >= remote->give_up_ms) {
            cm_stop_repeating(remote);
            continue;
        }
        if (now_ms >= remote->due_ms)
            repeat(remote, now_ms);
        next_ms = MIN(next_ms, remote->due_ms);
    }
    if (!LIST_EMPTY(&waiting))
        cm_tick_by(next_ms);
    return timewait_count || !LIST_EMPTY(&waiting);
}

/* The claims and the final packets remain the parent's. */
void cm_remotes_after_fork(void)
{
    if (!is_started)
        return;
    for (unsigned i = 0; i < CM_OWNER_SLOTS; i++) {
        if (!remotes[i])
            continue;
        leave_bucket(remotes[i]);
        free(remotes[i]);
        remotes[i] = NULL;
    }
    LIST_INIT(&waiting);
    TAILQ_INIT(&timewait);
    timewait_count = 0;
    is_started = false;
}
