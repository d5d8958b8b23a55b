/* Starting a command's processes and waiting for them to exit. */
#ifndef CLI_RUN_JOB_H
#define CLI_RUN_JOB_H

#include <stdbool.h>

/* The statuses of `verbena run` itself, as env(1) has them. */
enum {
    RUN_FAILED = 125,
    RUN_CANNOT_EXECUTE = 126,
    RUN_NOT_FOUND = 127
};

struct job {
    char **command;
    unsigned size;
    bool (*prepare)(unsigned rank, void *context); /* called in each child, before exec */
    void (*reaped)(void);                          /* called after some of them have ended */
    void *context;
};

/*
 * Forward signals until every process has ended; the first failure ends the others.
 * Returns that failure's status, which for a signal is 128 plus its number, or 0.
 */
int job_run(const struct job *job);

#endif
