/* What the library keeps for each thread that calls it. */
#pragma once

#include "base/error.h"

#include <semaphore.h>
#include <stdatomic.h>

/* It outlasts its thread for as long as something refers to it. */
struct vbi_thread {
    _Atomic(struct vbi_lock *) inside; /* the lock that it holds by being favoured; see lock.h */
    atomic_uint refs;
    atomic_bool has_exited;
    pid_t id;
    sem_t wakeup;
};

/*
 * This thread's record. Until vbi_thread_know(), and again in a forked child, it is one that all
 * such threads share and that no lock favours. This model of storage takes no call to read.
 */
extern _Thread_local struct vbi_thread *vbi_self
    __attribute__((tls_model("initial-exec"), visibility("hidden")));

/* Give this thread a record of its own, unless it has one. */
int vbi_thread_know(void);

struct vbi_thread *vbi_thread_hold(struct vbi_thread *thread);
void vbi_thread_drop(struct vbi_thread *thread); /* ignores NULL */

/* Sleep until vbi_thread_wake() or @deadline. True if a signal has ended it early. */
bool vbi_thread_sleep(int64_t deadline);
void vbi_thread_wake(struct vbi_thread *thread);

/* Whether a sleep would end at once. This then stands in for it. */
bool vbi_thread_take_wakeup(void);

/* Whether the program has a thread besides this one. True if that cannot be found out. */
bool vbi_program_has_other_threads(void);
