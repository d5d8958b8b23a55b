/* What the kernel lets this process do beyond an ordinary user's limits. */
#pragma once

#include <stdbool.h>

/* Whether it has CAP_IPC_LOCK in the initial user namespace, the only one where that counts. */
bool vbi_has_ipc_lock(void);
