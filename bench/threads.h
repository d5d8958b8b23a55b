/* What threads.c needs of a library: one context in each of two processes, and four endpoints. */
#ifndef BENCH_THREADS_H
#define BENCH_THREADS_H

#include <stdbool.h>
#include <stdint.h>

enum {
    THREADS = 4
};

/* Called once in each process, after pair_start(). */
void threads_connect(void);

/* Called by the main thread, between measurements. */
void threads_progress(void);

/* Each of these is called by thread number @thread, and uses its endpoint. */
void threads_send(int thread, uint64_t value);
uint64_t threads_receive(int thread, uint64_t still_to_come); /* counting this one */
void threads_finish_sends(int thread);

#endif
