/*
 * A biased lock: a mutex that one favoured thread passes with two plain stores.
 *
 * That thread marks itself as inside, and then checks that it is still favoured. Any other takes
 * the mutex, ends the favour, and waits until the mark is gone. membarrier(2) stands in for the
 * fence that the favoured thread leaves out. The mark is in the thread's own record, so a thread
 * that has lost the favour cannot clear its successor's. A thread holds one such lock at a time.
 */
#pragma once

#include "base/thread.h"

#include <pthread.h>

struct vbi_lock {
    _Atomic(struct vbi_thread *) favoured;
    atomic_uint wanted;                  /* by so many threads, which wait for it */
    atomic_uint entries;                 /* through the mutex */
    _Atomic int64_t wanted_since;        /* or since one of those last got it */
    _Atomic(struct vbi_thread *) holder; /* of the mutex */
    pthread_mutex_t mutex;
    const struct vbi_thread *last; /* to take the mutex, `streak` times in a row */
    unsigned streak;
    bool can_favour;
};

void vbi_lock_init(struct vbi_lock *lock);
void vbi_lock_destroy(struct vbi_lock *lock);

/* For a caller that has kept vbi_self, which saves reading it again. */
static inline void vbi_lock_leave_as(struct vbi_thread *self)
{
    atomic_store_explicit(&self->inside, NULL, memory_order_release);
}

static inline void vbi_lock_leave_favoured(void)
{
    vbi_lock_leave_as(vbi_self);
}

static inline bool vbi_lock_enter_favoured(struct vbi_lock *lock)
{
    struct vbi_thread *self = vbi_self;
    atomic_store_explicit(&self->inside, lock, memory_order_relaxed);
    atomic_signal_fence(memory_order_seq_cst);
    if (VBI_LIKELY(atomic_load_explicit(&lock->favoured, memory_order_acquire) == self))
        return true;
    vbi_lock_leave_favoured();
    return false;
}

/* For the holder: whether it came in by favour, and not through the mutex. */
static inline bool vbi_lock_is_held_by_favour(void)
{
    return atomic_load_explicit(&vbi_self->inside, memory_order_relaxed);
}

static inline bool vbi_lock_is_wanted(const struct vbi_lock *lock)
{
    return atomic_load_explicit(&lock->wanted, memory_order_relaxed);
}

/* Through the mutex. Returns whether a thread was favoured until now. */
bool vbi_lock_acquire(struct vbi_lock *lock);

/* With @may_favour, a thread that has long been the only one to take it is favoured. */
void vbi_lock_release(struct vbi_lock *lock, bool may_favour);

/* After leaving: let a thread that wants the lock have it. A mutex alone would not be fair. */
void vbi_lock_give_way(const struct vbi_lock *lock, unsigned entries);
