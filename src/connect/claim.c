#include "connect/claim.h"

#include "connect/health.h"

#include <stdlib.h>

int vbi_claim_ask(struct vbi_session *session, uint64_t region, uint8_t card)
{
    session->claim = calloc(1, sizeof *session->claim);
    if (!session->claim)
        return vbi_no_memory();
    session->claim->card = card;
    session->claimed_region = region;
    if (session->main && session->main->state == VBI_READY) {
        vbi_wireup_ping(session->main);
        vbi_wireup_repeat_soon(session->main, vbi_now());
    }
    return 0;
}

void vbi_claim_answer(const struct vbi_agent *agent, const struct vbi_message *ping,
                      struct vbi_message *pong)
{
    struct vbi_domain *domain = agent->worker->domain;
    if (!ping->atomic_region || ping->atomic_card >= domain->device_count)
        return;
    pong->atomic_region = ping->atomic_region;
    pong->atomic_card = vbi_mem_claim_atomics(domain, ping->atomic_region, ping->atomic_card);
}

void vbi_claim_hear_answer(struct vbi_session *session, const struct vbi_message *pong)
{
    if (!session->claim || session->is_over || pong->atomic_region != session->claimed_region)
        return;
    session->claim->card = pong->atomic_card;
    vbi_agent_post(session->agent, session->claim, VBI_NOTICE_ATOMIC_CARD, session);
    session->claim = NULL;
}
