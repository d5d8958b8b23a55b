/*
 * Fault injection. A call site is a call together with its last few callers. Each run of a scenario
 * is a process, and fails the first call site that it reaches and that no earlier run has failed.
 */
#ifndef FAILURE_INJECTION_H
#define FAILURE_INJECTION_H

#include <stdbool.h>
#include <sys/types.h>

/* Once, before the runs are forked. */
void injection_prepare(void);
unsigned injection_count(void);

/* In a run. If @lasts, the function that was failed fails everywhere from then on. */
void injection_arm(bool lasts);

/* Whether this call of @name must fail. If so, errno is @err. */
bool should_fail(const char *name, int err);

/* Whether this run has failed a call. */
bool injection_has_fired(void);

/* Say on standard error which call the run @pid failed. False if it failed none. */
bool injection_report(pid_t pid);

#endif
