/*
 * The end of a session. Its last message, BYE, tells the peer how many of its frames arrived.
 *
 * A peer that has closed needs it whenever its card's acknowledgements are lost. So the end that
 * reads VBI_CLOSE keeps its session, with keep-alives and redialling, and repeats its BYE until the
 * peer's comes, or for the timeout. Any other end sends it once.
 */
#pragma once

#include "connect/session.h"

/* End @session and send BYE. @expected is the next frame that this end would have received. */
void vbi_session_finish(struct vbi_session *session, enum vbi_reason reason, const char *text,
                        const uint32_t *expected);

/* In place of vbi_session_finish(), for the end that has received VBI_CLOSE. */
void vbi_session_repeat_bye(struct vbi_session *session, uint32_t expected);

/* End @session with this thread's last failure, and notify the data path. */
void vbi_session_fail(struct vbi_session *session, int code);

void vbi_session_on_bye(struct vbi_wireup *wireup, const struct vbi_message *bye);

/*
 * Before a context closes, or unless it is NULL only @service: wait briefly for the peers that may
 * not have received their BYE.
 */
void vbi_sessions_await_byes(struct vbi_agent *agent, const struct vbi_service *service);
