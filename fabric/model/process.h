/*
 * The processes that have joined a fabric, called its members, and whether they are alive.
 *
 * Each member has a sleeping thread that holds a robust mutex in the shared table. The kernel marks
 * that mutex when the process exits, is killed or calls exec, so the others can detect that with a
 * load. A suspended process counts as alive.
 */
#ifndef FABRIC_MODEL_PROCESS_H
#define FABRIC_MODEL_PROCESS_H

#include "model/state.h"

#include <limits.h>
#include <linux/futex.h>
#include <sys/types.h>

static inline unsigned model_slot(model_id id)
{
    return id % MODEL_MAX_PROCESSES;
}

/* This process: 0 before model_join(), and again in the child of a fork until that joins. */
extern model_id model_self;

/* Attach and become a member. Thread-safe, and cheap once done. Returns 0 or an errno value. */
int model_join(void);

static inline bool model_slot_is_held(const struct model_process *process)
{
    int word = __atomic_load_n(&process->liveness.__data.__lock, __ATOMIC_ACQUIRE);
    return (word & FUTEX_TID_MASK) != 0;
}

/* Costs two loads from a cache line that is rarely written. Once false, it stays false. */
static inline bool model_alive(model_id id)
{
    const struct model_process *process = &model_state->processes[model_slot(id)];
    return id && model_slot_is_held(process) &&
           atomic_load_explicit(&process->id, memory_order_acquire) == id;
}

/* Its pid, or 0 if it is dead or in another pid namespace. */
pid_t model_pid(model_id id);

/*
 * The id of its sleeping thread, or 0 as above. Unlike the pid it never names another program,
 * since exec ends that thread before it replaces the memory.
 */
pid_t model_thread_id(model_id id);

/* For PR_SET_PTRACER: an ancestor of every member, or 0 if anyone of this user may join. */
pid_t model_common_ancestor(void);

/*
 * Have @changed called, on the member's thread, after each model_announce(). Calls may be merged,
 * so compare with what was seen last. It must not block for long. Registering again does nothing,
 * and a registration survives fork.
 */
void model_watch(void (*changed)(void));

/* Whether any member has ever belonged to a run with --capture. */
static inline bool model_has_captures(void)
{
    return atomic_load_explicit(&model_state->has_captures, memory_order_relaxed);
}

static inline bool model_is_captured(model_id id)
{
    return id && model_state->processes[model_slot(id)].captured == id;
}

/* Get the member's model_capture_socket(). Returns false if it has none. */
bool model_capture_socket_of(model_id id, char path[PATH_MAX]);
void model_end_capture_of(model_id id);

/* Remove the files of dead members. */
void model_sweep(void);

#endif
