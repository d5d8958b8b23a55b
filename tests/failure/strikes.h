/*
 * Which call fails. A place is a call together with its last few callers. Each run of a story is a
 * process of its own, and fails the first place that it meets and that no earlier run has failed.
 */
#ifndef FAILURE_STRIKES_H
#define FAILURE_STRIKES_H

#include <stdbool.h>
#include <sys/types.h>

/* Once, before the runs are forked. */
void strikes_prepare(void);
unsigned strikes_count(void);

/* In a run. If @lasts, the call that was struck fails everywhere from then on. */
void strikes_arm(bool lasts);

/* Whether this call of @name must fail. If so, errno is @err. */
bool strikes(const char *name, int err);

/* Whether this run has failed a call. */
bool strikes_have_hit(void);

/* Say on standard error which call the run @pid failed. False if it failed none. */
bool strikes_report(pid_t pid);

#endif
