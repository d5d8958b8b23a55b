/*
 * Asking a peer which of its cards serves a region's atomics. Its private thread answers, so its
 * program need make no call. The claim and the answer ride on the main rail's keep-alives:
 *
 *   PING(region, the card that we would use) -->
 *        <-- PONG(region, the card that the first claim named)
 */
#ifndef VBI_CLAIM_H
#define VBI_CLAIM_H

#include "connect/session.h"

/* One at a time. VBI_NOTICE_ATOMIC_CARD follows, unless the session ends first. */
int vbi_claim_ask(struct vbi_session *session, uint64_t region, uint8_t card);

/* Whether @rail's pings carry a claim. */
static inline bool vbi_claim_is_open(const struct vbi_wireup *rail)
{
    return rail->session->claim && rail->session->main == rail;
}

void vbi_claim_answer(const struct vbi_agent *agent, const struct vbi_message *ping,
                      struct vbi_message *pong);
void vbi_claim_hear_answer(struct vbi_session *session, const struct vbi_message *pong);

#endif
