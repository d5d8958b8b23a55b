/*
 * The end of a session. Its last message, BYE, tells the peer how many of its frames arrived.
 *
 * A peer that has closed needs it whenever its card's acknowledgements are lost. So the end that
 * reads VBI_CLOSE keeps its session, with keep-alives and redialling, and repeats its BYE until the
 * peer's comes, or for the timeout. Any other end sends it once.
 */
#pragma once

#include "connect/session.h"

/* End it, and tell the peer. @expected is the next frame that this end would have taken. */
void vbi_session_finish(struct vbi_session *session, enum vbi_reason reason, const char *text,
                        const uint32_t *expected);

/* In place of that, for the end that has read VBI_CLOSE. */
void vbi_session_repeat_bye(struct vbi_session *session, uint32_t expected);

/* End it with this thread's last failure, and tell the data path too. */
void vbi_session_fail(struct vbi_session *session, int code);

void vbi_session_hear_bye(struct vbi_wireup *wireup, const struct vbi_message *bye);

/* Before a context closes: wait a while for the peers that may not have heard theirs. */
void vbi_sessions_await_byes(struct vbi_agent *agent);
