#include "base/lock.h"

#include <linux/membarrier.h>
#include <sched.h>
#include <sys/syscall.h>

#define SPIN_NS (20 * VBI_US)
#define PATIENCE_NS (50 * VBI_US) /* for so long, newcomers may pass a thread that waits */
#define RUN_GAP_NS 750            /* calls that follow each other so closely are a run */
#define NAP_MAX_NS VBI_MS
enum {
    STREAK_TO_FAVOUR = 512 /* by when the mutex has cost as much as ending a favour does */
};

static int membarrier(int command)
{
    return (int)syscall(SYS_membarrier, command, 0, 0);
}

void vbi_lock_init(struct vbi_lock *lock)
{
    *lock = (struct vbi_lock){.mutex = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP,
                              .can_favour = !membarrier(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED)};
}

void vbi_lock_destroy(struct vbi_lock *lock)
{
    vbi_thread_drop(lock->favoured);
    pthread_mutex_destroy(&lock->mutex);
}

/* For a wait that nobody ends with a signal. It is nearly always short. */
static void back_off(int64_t since)
{
    int64_t waited_ns = vbi_now() - since;
    if (waited_ns < SPIN_NS)
        sched_yield();
    else
        nanosleep(&(struct timespec){.tv_nsec = VBI_MIN(waited_ns / 4, NAP_MAX_NS)}, NULL);
}

static void end_favour(struct vbi_lock *lock)
{
    struct vbi_thread *thread = atomic_exchange(&lock->favoured, NULL);
    /* A filter installed since may refuse the call. Any store is seen after this long. */
    if (membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED)) {
        lock->can_favour = false;
        for (int64_t since = vbi_now(); vbi_now() - since < 10 * VBI_MS;)
            back_off(since);
    }
    for (int64_t since = vbi_now(); thread->inside == lock;)
        back_off(since);
    vbi_thread_drop(thread);
}

/*
 * Threads that alternate call by call move the data path between their caches each time. So let a
 * run of calls go on for a while. Each look takes a line from that thread, so they grow rarer.
 */
static void await_end_of_run(const struct vbi_lock *lock)
{
    for (unsigned calls = 1; calls * RUN_GAP_NS < PATIENCE_NS / 2; calls *= 2) {
        unsigned before = lock->entries;
        for (int64_t end = vbi_now() + (int64_t)calls * RUN_GAP_NS; vbi_now() < end;)
            continue;
        /* The calls of a thread that has become the favoured one are not counted. */
        if (lock->entries - before < calls && !lock->favoured)
            return;
    }
}

bool vbi_lock_acquire(struct vbi_lock *lock)
{
    if (vbi_lock_is_wanted(lock) && vbi_now() - lock->wanted_since > PATIENCE_NS)
        vbi_lock_give_way(lock, lock->entries);
    bool must_wait = pthread_mutex_trylock(&lock->mutex);
    if (must_wait) {
        await_end_of_run(lock);
        /*
         * With no holder yet, one is ending the favour, and may have yielded this core to us. Were
         * we to sleep, its unlocking would wake us and cost it the core for a time slice.
         */
        if (!lock->holder)
            vbi_lock_give_way(lock, lock->entries);
        must_wait = pthread_mutex_trylock(&lock->mutex);
    }
    bool ends_favour = false;
    if (must_wait || lock->favoured) {
        if (!lock->wanted++)
            lock->wanted_since = vbi_now();
        if (must_wait)
            pthread_mutex_lock(&lock->mutex);
        ends_favour = lock->favoured;
        if (ends_favour)
            end_favour(lock);
        if (--lock->wanted)
            lock->wanted_since = vbi_now();
    }
    unsigned entries = atomic_load_explicit(&lock->entries, memory_order_relaxed);
    atomic_store_explicit(&lock->entries, entries + 1, memory_order_relaxed);
    /* Most programs have one thread, so the first to come is favoured at once. */
    lock->streak = !entries ? STREAK_TO_FAVOUR : lock->last == vbi_self ? lock->streak + 1 : 0;
    lock->last = vbi_self;
    atomic_store_explicit(&lock->holder, vbi_self, memory_order_relaxed);
    return ends_favour;
}

void vbi_lock_release(struct vbi_lock *lock, bool may_favour)
{
    if (lock->streak >= STREAK_TO_FAVOUR && may_favour && lock->can_favour &&
        !vbi_lock_is_wanted(lock))
        lock->favoured = vbi_thread_hold(vbi_self);
    atomic_store_explicit(&lock->holder, NULL, memory_order_relaxed);
    pthread_mutex_unlock(&lock->mutex);
}

void vbi_lock_give_way(const struct vbi_lock *lock, unsigned entries)
{
    for (int64_t since = vbi_now(); vbi_lock_is_wanted(lock) && lock->entries == entries;)
        back_off(since);
}
