/* Looking into a process, as `verbena status` does. */
#ifndef STATUS_LOOKING_H
#define STATUS_LOOKING_H

#include "support/support.h"

#include <unistd.h>

/* Ask, with a timeout that no busy machine reaches. The result lasts until the next of these. */
const vb_status *look_at(pid_t pid);

/* Ask until a context of @pid has @name blocked for @reason. */
const vb_blocked_call *await_blocked(pid_t pid, const char *name, const char *reason);

#endif
