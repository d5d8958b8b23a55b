#include "base/base.h"

#include "base/thread.h"

#include <sched.h>

enum {
    SPINNING_TURNS = 64,
    YIELDING_TURNS = SPINNING_TURNS + 16
};

void back_off(unsigned turn)
{
    _Atomic uint32_t nobody_wakes = 0;
    if (turn < SPINNING_TURNS)
        cpu_relax();
    else if (turn < YIELDING_TURNS)
        sched_yield();
    else
        futex_wait(&nobody_wakes, 0, min_u64((uint64_t)turn * US, MS));
}

COLD void lock_wait(struct lock *lock)
{
    for (unsigned turn = 0; (READ_ONCE(lock->count) & 1) || (atomic_fetch_or(&lock->count, 1) & 1);)
        back_off(turn++);
}
