/* What follows when a card reports an error of a control channel's queues. */
#pragma once

#include "connect/agent.h"

/* Repair the failed channels of ports, and fail the wireups whose peers cannot reach theirs. */
void vbi_controls_repair(struct vbi_agent *agent);
