#include "connect/rail_news.h"

#include "connect/plan.h"

void vbi_rails_renew(struct vbi_session *session)
{
    session->rails.free_rounds = VBI_FREE_ROUNDS;
    session->pause_ns = 0;
    vbi_plan_free(&session->dial.plan);
    vbi_session_wake_at(session, vbi_now());
}

void vbi_rails_on_traffic(struct vbi_session *session)
{
    session->rails.has_traffic = true;
    if (session->rails.awaits_traffic && session->main)
        vbi_session_wake_at(session, vbi_now());
}

void vbi_rails_on_peer_epoch(struct vbi_session *session, uint8_t epoch)
{
    if (epoch == session->rails.peer_epoch || !session->main)
        return;
    session->rails.peer_epoch = epoch;
    vbi_rails_renew(session);
}
