/*
 * --strict: the hardest card that the specification allows, which also names mistakes.
 *
 *     schedule.c   when requests execute and complete: late, and out of order
 *     hazards.c    requests that conflict with their own buffers or with each other
 *     receives.c   receive buffers that are posted twice
 *     early_use.c  receive and read buffers that are touched before their completion
 *     atomics.c    atomics on one word through two cards
 *
 * A mistake is named only on evidence. What a right program might also do is reordered and noted
 * (model/mistakes.h).
 */
#ifndef FABRIC_STRICT_STRICT_H
#define FABRIC_STRICT_STRICT_H

/* Install the schedule and the observer of receives. */
void strict_start(void);

#endif
