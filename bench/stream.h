/* What stream.c asks of a library, which stream_verbena.c and stream_ucx.c each provide. */
#ifndef BENCH_STREAM_H
#define BENCH_STREAM_H

#include "pair.h"

enum {
    STREAM_WINDOW = 64
};

/* Connect the two processes. Each will use only @buffer, and registers it if @is_registered. */
void stream_connect(void *buffer, size_t len, bool is_registered);

/* Rank 0 sends @count messages, and rank 1 receives them. Each keeps STREAM_WINDOW calls open. */
void stream_messages(size_t size, uint64_t count);

#endif
