#include "connect/attempts.h"

#include "connect/choice.h"
#include "connect/methods/methods.h"
#include "connect/plan.h"
#include "connect/wireup_steps.h"

#define PAUSE_FIRST_NS (5 * VBI_MS)
enum {
    QUICK_STEP_SHARE =
        20,            /* of the timeout, for a step where a link has worked and traffic waits */
    SIBLINGS_MAX = 64, /* of all sessions, since a silent peer may only be overloaded */
    DISCARDS_MAX = 256,
};

static const struct vbi_method *const methods[VBI_ALL_METHODS] = {&vbi_udcm, &vbi_rdmacm, &vbi_oob,
                                                                  &vbi_by_shm, &vbi_by_tcp};

void vbi_attempts_pause(struct vbi_session *session)
{
    vbi_session_back_off(session, PAUSE_FIRST_NS, VBI_PAUSE_MAX_NS);
}

static uint8_t bit_of(const struct vbi_route *route)
{
    uint16_t ports[] = {route->from.card, route->from.number, route->peer_label};
    return (uint8_t)vbi_hash(0, ports, sizeof ports);
}

void vbi_attempts_trust(struct vbi_agent *agent, const struct vbi_route *route)
{
    agent->attempts.worked[bit_of(route) / 8] |= 1u << bit_of(route) % 8;
}

static bool is_doubtful(const struct vbi_agent *agent, const struct vbi_route *route)
{
    return route->is_doubtful &&
           !(agent->attempts.worked[bit_of(route) / 8] & 1u << bit_of(route) % 8);
}

static bool is_under_way(const struct vbi_session *session, const struct vbi_route *route)
{
    VBI_EACH (wireup, &session->wireups, struct vbi_wireup, session_node) {
        if (wireup->is_pending && wireup->route.pair == route->pair)
            return true;
    }
    return false;
}

static bool may_be_sibling(const struct vbi_session *session, const struct vbi_route *route)
{
    return route->tier == session->race.tier && route->penalty < VBI_TIMED_OUT &&
           !is_under_way(session, route);
}

const struct vbi_route *vbi_best_route(const struct vbi_session *session, vbi_route_filter *filter)
{
    const struct vbi_route *best = NULL;
    for (unsigned i = 0; i < session->dial.plan.count; i++) {
        const struct vbi_route *route = &session->dial.plan.routes[i];
        if (!route->is_ruled_out && (!best || vbi_route_is_preferred(route, best)) &&
            (!filter || filter(session, route)) &&
            (!session->pending || may_be_sibling(session, route)))
            best = route;
    }
    return best;
}

/* A silent peer may only be overloaded, so each further attempt waits longer. */
static int64_t step_span(const struct vbi_session *session)
{
    if (session->state == VBI_SESSION_CONNECTED)
        return session->agent->timeout_ns / QUICK_STEP_SHARE *
               VBI_MIN(1 + session->dial.silent_tries, QUICK_STEP_SHARE / VBI_STEP_SHARE);
    bool has_others = session->dial.plan.count > 1 ||
                      (session->transport == VBI_SHM &&
                       vbi_choice_has_rdma(session->agent, session->peer->transports));
    return session->timeout_ns / (has_others ? VBI_STEP_SHARE : 1);
}

static int start(struct vbi_session *session, const struct vbi_route *route)
{
    session->attempt += !session->pending;
    session->race.sibling = session->pending ? session->race.sibling + 1 : 0;
    return vbi_wireup_dial(session, methods[route->method], route, step_span(session));
}

/* The reply of oob comes over TCP, and so says nothing of the path. */
static bool has_answered(const struct vbi_wireup *wireup)
{
    if (wireup->is_put_on_hold && wireup->state == VBI_REQUESTED)
        return true;
    return wireup->route.method != VBI_OOB &&
           wireup->state > (wireup->cm ? VBI_DIALING : VBI_REQUESTED);
}

static bool has_answer(const struct vbi_session *session)
{
    VBI_EACH (wireup, &session->wireups, struct vbi_wireup, session_node) {
        if (wireup->is_pending && has_answered(wireup))
            return true;
    }
    return false;
}

/* Only the data path frees the links of failed attempts, and it may be busy. */
static bool has_room(const struct vbi_agent *agent)
{
    return agent->discards < DISCARDS_MAX;
}

static int64_t head_start_end(const struct vbi_session *session)
{
    return vbi_now() + VBI_MAX(session->timeout_ns / VBI_HEAD_START_SHARE, VBI_MS);
}

/*
 * A sure route of a later tier, such as a slower port's. It starts once doubtful ones have had a
 * step's time, however many of them are left.
 */
static const struct vbi_route *find_fallback(const struct vbi_session *session)
{
    int share = session->state == VBI_SESSION_CONNECTED ? 2 * VBI_STEP_SHARE : VBI_STEP_SHARE;
    if (session->main || !session->race.is_in_doubt ||
        vbi_now() - session->race.began_at < session->timeout_ns / share)
        return NULL;
    for (unsigned i = 0; i < session->dial.plan.count; i++) {
        const struct vbi_route *route = &session->dial.plan.routes[i];
        if (route->tier > session->race.tier && route->tier < VBI_UNCONFIGURED &&
            !route->is_doubtful && !route->is_ruled_out && route->penalty < VBI_TIMED_OUT)
            return is_under_way(session, route) ? NULL : route;
    }
    return NULL;
}

static const struct vbi_route *next_sibling(const struct vbi_session *session,
                                            vbi_route_filter *filter)
{
    const struct vbi_agent *agent = session->agent;
    if (!session->pending || !session->race.width ||
        session->race.sibling + 1 == VBI_SIBLINGS_MAX || !has_room(agent))
        return NULL;
    const struct vbi_route *fallback = find_fallback(session);
    if (fallback || session->pending >= session->race.width ||
        agent->attempts.siblings >= SIBLINGS_MAX)
        return fallback;
    return vbi_best_route(session, filter);
}

static int widen(struct vbi_session *session, vbi_route_filter *filter)
{
    bool is_answered = has_answer(session);
    if (vbi_now() >= session->race.widen_at) {
        session->race.width = VBI_MIN(session->race.width << !is_answered, VBI_RACE_MAX);
        session->race.widen_at = head_start_end(session);
    }
    vbi_session_wake_at(session, session->race.widen_at);
    for (const struct vbi_route *route; !is_answered && (route = next_sibling(session, filter));)
        VBI_TRY(start(session, route));
    return 0;
}

int vbi_attempts_start(struct vbi_session *session, vbi_route_filter *filter)
{
    if (session->pending)
        return widen(session, filter);
    const struct vbi_route *route = vbi_best_route(session, filter);
    if (!route)
        return VB_EAGAIN;
    if (session->attempt && !has_room(session->agent)) {
        vbi_attempts_pause(session);
        return 0;
    }
    if (!session->race.began_at && !session->main)
        session->race.began_at = vbi_now();
    session->race.width = 1;
    session->race.tier = route->tier;
    session->race.is_in_doubt = is_doubtful(session->agent, route);
    session->race.widen_at = session->race.is_in_doubt || session->dial.silent_tries
                                 ? head_start_end(session)
                                 : VBI_NEVER;
    vbi_session_wake_at(session, session->race.widen_at);
    const struct vbi_route *fallback = find_fallback(session);
    return start(session, fallback ? fallback : route);
}
