/*
 * Noticing that a connected link no longer works: by keep-alives, and by the state of its port.
 * A link that carries traffic needs no keep-alives.
 *
 * The main link's keep-alives also ask the peer which of its cards serves a region's atomics. Its
 * private thread answers, so its program need make no call.
 *
 *   PING(region, the card that we would use) -->
 *                                            <-- PONG(region, the card that the first claim named)
 */
#pragma once

#include "connect/wireup.h"

/* Send a ping or fail the wireup, if either is due, and set its timer. */
void vbi_wireup_keep_alive(struct vbi_wireup *wireup, int64_t now);
void vbi_wireup_on_keep_alive(struct vbi_wireup *wireup, const struct vbi_message *message);

/* Have the timer repeat an open claim or a BYE, at first soon. */
void vbi_wireup_repeat_soon(struct vbi_wireup *wireup, int64_t now);

/* One at a time. VBI_NOTICE_ATOMIC_CARD follows, unless the session ends first. */
int vbi_session_claim_atomics(struct vbi_session *session, uint64_t region, uint8_t card);

/* Have the dialler, at whichever end, connect further rails. */
void vbi_session_want_rails(struct vbi_session *session);

/* End the wireups whose card, port or GID the snapshot no longer has. */
void vbi_wireups_check_ports(struct vbi_agent *agent);
