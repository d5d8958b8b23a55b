/* Stopping a child at a chosen point of its work, with ptrace. */
#ifndef TESTS_VERBS_STEPPER_H
#define TESTS_VERBS_STEPPER_H

#include "child.h"

/* In the child: mark where the stepping starts, and again where it ends. */
void stepper_begin(void);
void stepper_end(void);

/*
 * Run the child an instruction at a time until it has changed, @count times, what other processes
 * can see: the fabric's shared file, or the buffer or the channel of @watched. Or run it to its
 * @count-th entry to or exit from a system call. Both return false if it came to the end first.
 */
bool step_through_changes(struct child child, unsigned count, const struct end *watched);
bool step_through_calls(struct child child, unsigned count);

/* Let it run freely again. */
void stepper_release(struct child child);

#endif
