#include "discover/pair_trial.h"

#include "base/error.h"
#include "discover/query.h"
#include "discover/verbs.h"

#include <poll.h>

struct attempt {
    const struct vbi_pair *pair;
    struct vbi_query query;
};

struct race {
    struct vbi_trial *trial;
    const struct vbi_pair *winner;
    struct attempt attempts[VBI_RACE_MAX + 1]; /* one more for the fallback */
    unsigned count;
};

/* Why rdma_cm cannot be asked about @pair, or NULL. */
static const char *why_unasked(const struct vbi_trial *trial, const struct vbi_pair *pair)
{
    if (!pair->address && pair->port->link != VB_LINK_IB)
        return "the two ports have no IP addresses";
    return vbi_why_no_cm(trial->wishes->host, pair->port);
}

/* On RoCE the address is the GID, and on InfiniBand a profile has the LID. */
static int assume(struct race *race, const struct vbi_pair *pair, const struct vbi_port_name *to)
{
    struct vbi_trial *trial = race->trial;
    if (pair->port->link == VB_LINK_IWARP || (pair->port->link == VB_LINK_IB && !to->lid))
        return vbi_fail(VB_EUNREACH, "no-route", "%s", why_unasked(trial, pair));
    memcpy(trial->peer_gid, to->gid, sizeof trial->peer_gid);
    trial->is_assumed = true;
    race->winner = pair;
    return 0;
}

static void start(struct race *race, const struct vbi_pair *pair)
{
    const struct vbi_path_settings *settings = race->trial->wishes->own.settings;
    struct vbi_port_name from, to;
    vbi_pair_name_ends(pair, settings, &from, &to);
    struct vbi_question question = {.traffic_class = settings->traffic_class};
    if (pair->address) {
        uint32_t scope = vbi_sockaddr_scope(pair->address->sockaddr);
        if (!vbi_address_is_shared(race->trial->wishes->host, pair->address))
            vbi_ip_to_storage(VBI_IP(pair->address->sockaddr), 0, scope, &question.source);
        vbi_ip_to_storage(pair->their_address->ip, 0, scope, &question.destination);
    } else {
        vbi_gid_to_sockaddr(from.gid, from.pkey, 0, &question.source);
        vbi_gid_to_sockaddr(to.gid, from.pkey, 0, &question.destination);
    }
    struct attempt *attempt = &race->attempts[race->count];
    *attempt = (struct attempt){.pair = pair};
    int64_t deadline = vbi_now() + race->trial->timeout_ns / VBI_STEP_SHARE;
    int rc =
        why_unasked(race->trial, pair)
            ? assume(race, pair, &to)
            : vbi_query_start(&attempt->query, &question, VBI_MIN(deadline, race->trial->deadline));
    race->count += rc == VB_EAGAIN;
    if (rc >= 0 || rc == VB_EAGAIN)
        return;
    race->trial->failed(race->trial->wishes->context, pair);
    vbi_query_end(&attempt->query);
}

static int take_answer(struct race *race, const struct attempt *attempt)
{
    struct vbi_trial *trial = race->trial;
    const struct rdma_cm_id *id = attempt->query.id;
    if (vbi_find_port(trial->wishes->host, id->verbs, id->port_num) != attempt->pair->port)
        return vbi_fail(VB_EUNREACH, "no-route", "rdma_cm leads through another port");
    memcpy(trial->peer_gid, id->route.addr.addr.ibaddr.dgid.raw, sizeof trial->peer_gid);
    trial->has_record = vbi_path_of_route(&id->route, &trial->record);
    race->winner = attempt->pair;
    return 0;
}

static void await_answers(struct race *race, int64_t until)
{
    struct pollfd fds[VBI_COUNT(race->attempts)];
    for (unsigned i = 0; i < race->count; i++) {
        fds[i] = (struct pollfd){race->attempts[i].query.channel->fd, POLLIN, 0};
        until = VBI_MIN(until, race->attempts[i].query.deadline);
    }
    poll(fds, race->count, vbi_ms_until(until));
    unsigned left = 0;
    for (struct attempt *attempt = race->attempts; attempt < race->attempts + race->count;
         attempt++) {
        int rc = race->winner ? VB_EAGAIN : vbi_query_advance(&attempt->query);
        if (rc == VB_EAGAIN) {
            race->attempts[left++] = *attempt;
            continue;
        }
        if (rc < 0 || take_answer(race, attempt) < 0)
            race->trial->failed(race->trial->wishes->context, attempt->pair);
        vbi_query_end(&attempt->query);
    }
    race->count = left;
}

/* The first sure pair of a later tier, if the best is doubtful. */
static const struct vbi_pair *find_fallback(const vb_host *host, const struct vbi_pairs *pairs)
{
    for (const struct vbi_pair *pair = pairs->at; pair < pairs->at + pairs->count; pair++)
        if (!vbi_pair_is_doubtful(host, pair) &&
            (pair == pairs->at || pair->tier > pairs->at->tier))
            return pair == pairs->at ? NULL : pair;
    return NULL;
}

static void run(struct race *race, const struct vbi_pairs *pairs)
{
    const struct vbi_trial *trial = race->trial;
    const struct vbi_pair *next = pairs->at, *end = next + pairs->count;
    const struct vbi_pair *fallback = find_fallback(trial->wishes->host, pairs);
    int64_t head_start_ns = trial->timeout_ns / VBI_HEAD_START_SHARE + VBI_MS;
    int64_t step_ends_at = vbi_now() + trial->timeout_ns / VBI_STEP_SHARE;
    int64_t widen_at =
        vbi_pair_is_doubtful(trial->wishes->host, next) ? vbi_now() + head_start_ns : step_ends_at;
    for (unsigned width = 1; !race->winner;) {
        while (next < end && vbi_now() < trial->deadline && !race->winner && race->count < width &&
               (!race->count || next->tier == race->attempts->pair->tier))
            start(race, next++);
        if (fallback && fallback >= next && !race->winner && vbi_now() >= step_ends_at) {
            start(race, fallback);
            fallback = NULL;
        }
        if (!race->count || race->winner)
            return;
        await_answers(race, widen_at);
        if (vbi_now() >= widen_at) {
            width = VBI_MIN(2 * width, VBI_RACE_MAX);
            widen_at = vbi_now() + head_start_ns;
        }
    }
}

const struct vbi_pair *vbi_trial_run(struct vbi_trial *trial, const struct vbi_pairs *pairs)
{
    struct race race = {.trial = trial};
    if (pairs->count)
        run(&race, pairs);
    for (struct attempt *attempt = race.attempts; attempt < race.attempts + race.count; attempt++) {
        if (attempt->pair < race.winner) {
            vbi_set_error("timeout", "it had not answered when another did");
            trial->failed(trial->wishes->context, attempt->pair);
        }
        vbi_query_end(&attempt->query);
    }
    return race.winner;
}
