/*
 * A connection's last message, BYE, which tells the peer how many of its frames arrived.
 *
 * A peer that has closed needs it whenever its card's acknowledgements are lost. So the end that
 * reads VBI_FIN keeps its session, with keep-alives and redialling, and repeats its BYE until the
 * peer's comes, or for the timeout. Any other end sends it once.
 */
#ifndef VBI_FAREWELL_H
#define VBI_FAREWELL_H

#include "connect/session.h"

/* Word it, unless the session has one. @expected is the next frame that this end would take. */
void vbi_farewell_make(struct vbi_session *session, enum vbi_reason reason, const char *text,
                       const uint32_t *expected);

/* Send it, unless it has gone already by a pipe that loses nothing. */
void vbi_farewell_send(struct vbi_wireup *rail);

/* In place of vbi_session_finish(), for the end that has read VBI_FIN. */
void vbi_farewell_repeat(struct vbi_session *session, uint32_t expected);

/* Before a context closes: wait a while for the peers that may not have heard theirs. */
void vbi_farewells_await(struct vbi_agent *agent);

#endif
