/*
 * Error handling for benchmarks: any failure ends the process, since its results would be useless.
 */
#ifndef CLI_BENCH_MUST_H
#define CLI_BENCH_MUST_H

#include "cli.h"
#include "report.h"

#include <stdlib.h>

#define DIE(...) exit(cli_fail(__VA_ARGS__))

/* Pass on the result of a library call, unless it is a failure. */
static inline int must(int rc)
{
    if (__builtin_expect(rc < 0, 0))
        exit(report_failure(rc));
    return rc;
}

static inline void *must_calloc(size_t count, size_t size)
{
    void *memory = calloc(count ? count : 1, size);
    if (!memory)
        DIE("out of memory");
    return memory;
}

#endif
