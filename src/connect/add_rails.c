#include "connect/add_rails.h"

#include "connect/attempts.h"
#include "connect/plan.h"
#include "connect/rail_news.h"
#include "connect/window.h"

#define PAUSE_FIRST_NS (50 * VBI_MS)
#define LOST_PAUSE_MAX_NS (2000 * VBI_MS)
#define PAUSE_MAX_NS (60000 * VBI_MS) /* for pairs that have never worked */
enum {
    DISCARDS_MAX = 16,
};

static bool is_free(const struct vbi_session *session, const struct vbi_route *route)
{
    unsigned count = 0;
    VBI_EACH (wireup, &session->wireups, struct vbi_wireup, session_node) {
        const struct vbi_route *taken = &wireup->route;
        const struct vbi_port_name *to = wireup->was_connected ? &wireup->peer_port : &taken->to;
        if ((taken->from.card == route->from.card && taken->from.number == route->from.number) ||
            (to->card == route->to.card && to->number == route->to.number) ||
            (route->speed_mbps && route->speed_mbps <= taken->speed_mbps / VBI_SLOW_SHARE))
            return false;
        count++;
    }
    return count < VBI_MIN(session->peer->rails, session->agent->worker->tuning.path.rails) &&
           count < VBI_RAILS_MAX;
}

static bool is_worth_a_try(const struct vbi_session *session, const struct vbi_route *route)
{
    bool is_down =
        route->tier == VBI_PEER_IS_DOWN && session->rails.peer_epoch == session->peer->ports_epoch;
    return !route->penalty && !is_down && is_free(session, route);
}

static bool has_lost_rail(const struct vbi_session *session)
{
    return vbi_list_count(&session->wireups) < session->rails.most;
}

static bool has_infiniband(const struct vbi_profile *peer)
{
    bool has = false;
    for (unsigned i = 0; i < peer->port_count; i++)
        has |= peer->ports[i].link == VB_LINK_IB;
    return has;
}

/* A failure between two switches raises no event at either end, so a lost rail is looked for. */
static bool is_round_due(const struct vbi_session *session)
{
    return session->rails.has_traffic || session->rails.free_rounds == VBI_FREE_ROUNDS ||
           (session->rails.free_rounds && session->rails.was_in_doubt) ||
           (has_lost_rail(session) && !has_infiniband(session->peer));
}

static void end_round(struct vbi_session *session, bool has_more)
{
    for (unsigned i = 0; i < session->dial.plan.count; i++)
        has_more |= is_free(session, &session->dial.plan.routes[i]);
    vbi_plan_free(&session->dial.plan);
    session->dial.silent_tries = 0;
    if (has_more)
        vbi_session_back_off(session, PAUSE_FIRST_NS,
                             has_lost_rail(session) ? LOST_PAUSE_MAX_NS : PAUSE_MAX_NS);
}

static int begin_round(struct vbi_session *session)
{
    VBI_TRY(vbi_plan_make(session));
    session->rails.free_rounds -= session->rails.free_rounds > 0;
    session->rails.has_traffic = session->rails.was_in_doubt = false;
    return 0;
}

void vbi_rails_step(struct vbi_session *session)
{
    bool is_new_round = !session->dial.plan.count && !session->pending;
    session->rails.awaits_traffic = is_new_round && !is_round_due(session);
    if (session->rails.awaits_traffic)
        return;
    int rc = vbi_window_enter(session);
    if (rc == VB_EAGAIN)
        return;
    if (rc == 0 && is_new_round)
        rc = begin_round(session);
    if (rc == 0 && session->agent->discards >= DISCARDS_MAX &&
        vbi_best_route(session, is_worth_a_try))
        rc = VB_EBUSY;
    if (rc == 0)
        rc = vbi_attempts_start(session, is_worth_a_try);
    if (rc == 0 || session->pending)
        return;
    if (rc != VB_EAGAIN) /* It was this end that could not, so the round does not count. */
        session->rails.free_rounds = VBI_FREE_ROUNDS;
    end_round(session, rc != VB_EAGAIN);
}
