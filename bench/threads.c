/*
 * Four threads in each of two processes share one context, and exchange 8-byte messages. Each has
 * an endpoint to its counterpart, and checks the number in every message.
 *
 * usage: bench_threads_LIBRARY CPUS apart|mixed stream|pingpong[,...] TIME_MS
 *
 * With `apart` each process has one of the two CPUS, so its threads take turns. With `mixed` each
 * has two threads on either CPU, so they can run at once; counterparts are on different CPUs.
 */
#include "threads.h"

#include "pair.h"

#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>

static struct thread {
    _Alignas(128) int number;
    uint64_t sent, received;
} threads[THREADS];

static const char *cpus;
static bool is_mixed;
static pthread_barrier_t barrier;
static void (*job)(struct thread *thread, uint64_t iters);
static uint64_t job_iters;

static void receive(struct thread *thread, uint64_t still_to_come)
{
    if (threads_receive(thread->number, still_to_come) != thread->received++)
        harness_fail("threads", "a message has the wrong number");
}

static void stream_one(struct thread *thread, uint64_t iters)
{
    for (; iters; iters--) {
        if (pair_rank)
            receive(thread, iters);
        else
            threads_send(thread->number, thread->sent++);
    }
}

static void pingpong_one(struct thread *thread, uint64_t iters)
{
    for (; iters; iters--) {
        if (pair_rank)
            receive(thread, 1);
        threads_send(thread->number, thread->sent++);
        if (!pair_rank)
            receive(thread, 1);
    }
}

static void *run(void *argument)
{
    struct thread *thread = argument;
    if (is_mixed)
        pair_pin(cpus, (pair_rank + thread->number) % 2);
    for (;;) {
        pthread_barrier_wait(&barrier);
        job(thread, (job_iters + thread->number) / THREADS);
        threads_finish_sends(thread->number);
        pthread_barrier_wait(&barrier);
    }
    return NULL;
}

/* Divide @iters among the threads, and wait for all. */
static void share(void (*one)(struct thread *thread, uint64_t iters), uint64_t iters)
{
    job = one;
    job_iters = iters;
    pthread_barrier_wait(&barrier);
    pthread_barrier_wait(&barrier);
}

static void stream(size_t size, uint64_t iters)
{
    (void)size;
    share(stream_one, iters);
}

static void pingpong(size_t size, uint64_t iters)
{
    (void)size;
    share(pingpong_one, iters);
}

/* The other process may still have threads at work on this CPU. */
static void progress_and_yield(void)
{
    threads_progress();
    sched_yield();
}

int main(int argc, char **argv)
{
    static const struct harness patterns[] = {
        {"stream", .loop = stream}, {"pingpong", .loop = pingpong}, {0}};
    if (argc != 5 || (strcmp(argv[2], "apart") != 0 && strcmp(argv[2], "mixed") != 0))
        harness_fail("usage", "CPUS apart|mixed stream|pingpong[,...] TIME_MS");
    cpus = argv[1];
    is_mixed = strcmp(argv[2], "mixed") == 0;
    pair_start(cpus);
    threads_connect();
    pair_progress = progress_and_yield;
    pthread_barrier_init(&barrier, NULL, THREADS + 1);
    for (int i = 0; i < THREADS; i++) {
        pthread_t thread;
        threads[i].number = i;
        int error = pthread_create(&thread, NULL, run, &threads[i]);
        if (error)
            harness_fail("pthread_create", strerror(error));
    }
    pingpong(0, THREADS); /* Some libraries connect at the first message. */
    pair_measure(patterns, argv[3], sizeof(uint64_t), strtoull(argv[4], NULL, 10));
    return 0;
}
