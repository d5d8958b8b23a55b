/*
 * Creating, joining and removing a fabric's directory.
 *
 * Whoever uses a fabric holds a shared lock on its state file: `verbena run`, every descendant that
 * inherits its descriptor, and every process that maps the file. Only the holder of the exclusive
 * lock removes it. That is normally the last `verbena run` to leave. If that was killed, or its
 * descendants outlive it, the cleanup process (`verbena-janitor` in ps) does it: the creator starts
 * this process, which blocks on the lock. If the cleanup process is killed too, the user's next
 * `verbena run` finds the lock free and removes the directory.
 *
 * With --wire, the cleanup process also sends the final packets of processes that have died.
 *
 * A named fabric is built under a random name and renamed, so no process sees it half built.
 */
#ifndef CLI_RUN_LIFECYCLE_H
#define CLI_RUN_LIFECYCLE_H

#include "model/state.h"
#include "run/machine.h"

#include <limits.h>
#include <sys/types.h>

#define FABRIC_DEFAULT_NAME "default"

struct fabric {
    char path[PATH_MAX / 2];
    int lock;          /* inherited across exec */
    pid_t cleanup_pid; /* 0 unless this process created the fabric */
};

/* On failure, these print why and return false. */

bool fabric_check_name(const char *name);

/* The name of the fabric on @address in this network namespace, which --name cannot give. */
struct fabric_name {
    char text[96];
} fabric_wire_name(const struct machine_address *address);

/* Join the fabric called @name or create it from @initial. With no name, create a private one. */
bool fabric_enter(struct fabric *fabric, const char *name, struct model_state *initial);

/* Join a running fabric: the one called @name, or else the enclosing one, or else the default. */
bool fabric_enter_running(struct fabric *fabric, const char *name);

bool fabric_is_running(const char *name);

/* Leave, and remove the fabric if nobody else is in it. */
void fabric_leave(struct fabric *fabric);

/* Fill @text with @digits random hexadecimal digits and a NUL. */
bool random_hex(char *text, size_t digits);

#endif
