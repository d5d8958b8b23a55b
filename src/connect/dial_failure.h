/* What a dialler makes of its failed attempts. If one of these calls fails, the session has. */
#pragma once

#include "connect/wireup.h"

/* Note the failure, adjust the plan, and set the session's timer for the next step. */
int vbi_dial_on_failure(struct vbi_session *session, const struct vbi_wireup *wireup);

/* Fail the first connect, saying what became of each way that was tried. */
int vbi_dial_give_up(struct vbi_session *session, bool is_out_of_time);
