/* What the kernel lets this process do beyond an ordinary user's limits. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* Whether it has CAP_IPC_LOCK in the initial user namespace, the only one where that counts. */
bool vbi_has_ipc_lock(void);

/* Whether the process @pid, whose user the kernel gives as @uid, belongs to this process's user. */
bool vbi_is_own_user(uid_t uid, pid_t pid);
