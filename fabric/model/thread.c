#include "model/thread.h"

#include <pthread.h>
#include <semaphore.h>
#include <signal.h>

struct start {
    void *(*run)(void *);
    void *argument;
    sem_t begun;
};

/*
 * glibc keeps only a pointer into the middle of a thread's table of thread-local storage, so
 * valgrind calls the table "possibly lost" if the thread lives at exit. Keep one to its start.
 */
static void keep_storage_table_reachable(void)
{
#if defined(__x86_64__) || defined(__aarch64__)
    static _Thread_local void **volatile table;
    void ***control_block = __builtin_thread_pointer();
#if defined(__x86_64__)
    control_block++;
#endif
    table = *control_block - 2;
    (void)table;
#endif
}

static void *begin(void *given)
{
    struct start *start = given;
    void *(*run)(void *) = start->run, *argument = start->argument;
    keep_storage_table_reachable();
    sem_post(&start->begun);
    return run(argument);
}

int model_start_thread(void *(*run)(void *), void *argument, const char *name)
{
    struct start start = {.run = run, .argument = argument};
    sigset_t all, previous;
    pthread_t thread;
    sem_init(&start.begun, 0, 0);
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    int error = pthread_create(&thread, NULL, begin, &start);
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    if (error)
        return error;
    while (sem_wait(&start.begun))
        continue;
    pthread_setname_np(thread, name);
    return pthread_detach(thread);
}
