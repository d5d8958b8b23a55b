/*
 * Connecting further rails, in rounds that try each free pair of ports once.
 *
 * On InfiniBand every try may be a question to the subnet manager. So a round follows only a change
 * of ports at either end, the loss of a rail, or traffic.
 */
#pragma once

#include "connect/session.h"

/* The dialler's next step. */
void vbi_rails_step(struct vbi_session *session);
