/*
 * --strict: the least forgiving card that the specification allows. It also reports mistakes.
 *
 *     strict.c     when requests execute and complete: late, and out of order
 *     hazards.c    requests that conflict with their own buffers or with each other
 *     receives.c   receive buffers that are posted twice
 *     early_use.c  receive and read buffers that are touched before their completion
 *
 * A mistake is reported only on evidence. What a correct program might also do is only reordered
 * and noted (model/mistakes.h).
 */
#ifndef FABRIC_STRICT_STRICT_H
#define FABRIC_STRICT_STRICT_H

/* Install the schedule and the observer of receives. */
void strict_start(void);

#endif
