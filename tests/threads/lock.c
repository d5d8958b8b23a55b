/* The biased lock alone. */
#include "base/lock.h"

#include "support/support.h"

enum {
    THREADS = 3,
    BURSTS = 60
};

static struct vbi_lock lock;
static volatile unsigned holders;
static uint64_t total, by_favour;

static void pass(void)
{
    bool is_favoured = vbi_lock_enter_favoured(&lock);
    if (!is_favoured)
        vbi_lock_acquire(&lock);
    holders++;
    total++;
    by_favour += is_favoured;
    CHECK_EQ(holders--, 1);
    if (is_favoured)
        vbi_lock_leave_favoured();
    else
        vbi_lock_release(&lock, true);
}

static void *pass_in_bursts(void *count)
{
    uint64_t seed = test_seed() + (uintptr_t)count;
    OK(vbi_thread_know());
    for (int burst = 0; burst < BURSTS; burst++) {
        for (uint64_t passes = draw(&seed) % 4000; passes--; ++*(uint64_t *)count)
            pass();
        nanosleep(&(struct timespec){.tv_nsec = 1}, NULL);
    }
    return NULL;
}

TEST(it_excludes_while_the_favour_moves_between_threads_that_come_and_go)
{
    uint64_t counts[THREADS] = {0};
    pthread_t threads[THREADS];
    vbi_lock_init(&lock);
    for (int generation = 0; generation < 3; generation++) {
        for (int i = 0; i < THREADS; i++)
            threads[i] = thread_start(pass_in_bursts, &counts[i]);
        for (int i = 0; i < THREADS; i++)
            thread_join(threads[i]);
    }
    CHECK_EQ(total, counts[0] + counts[1] + counts[2]);
    CHECK_RANGE(by_favour, 1, total - 1);
    vbi_lock_destroy(&lock);
}

TEST(a_thread_that_takes_over_for_good_becomes_the_favoured_one)
{
    uint64_t count = 0;
    vbi_lock_init(&lock);
    thread_join(thread_start(pass_in_bursts, &count));
    OK(vbi_thread_know());
    by_favour = 0;
    for (int i = 0; i < 4000; i++)
        pass();
    CHECK_RANGE(by_favour, 3000, 3999);
    vbi_lock_destroy(&lock);
}

static atomic_bool must_stop;

static void *pass_without_pause(void *count)
{
    OK(vbi_thread_know());
    for (; !must_stop; ++*(uint64_t *)count)
        pass();
    return NULL;
}

TEST(a_run_of_calls_that_never_ends_keeps_nobody_out)
{
    enum {
        VISITS = 20
    };
    uint64_t count = 0;
    vbi_lock_init(&lock);
    OK(vbi_thread_know());
    pthread_t runner = thread_start(pass_without_pause, &count);
    for (int i = 0; i < VISITS; i++) {
        nanosleep(&(struct timespec){.tv_nsec = 100000}, NULL);
        pass();
    }
    must_stop = true;
    thread_join(runner);
    CHECK_EQ(total, count + VISITS);
    vbi_lock_destroy(&lock);
}
