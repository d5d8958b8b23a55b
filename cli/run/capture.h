/*
 * `verbena run --capture`: a process that receives the packets of the run's programs
 * (packet/capture.h), puts them in order of time, and writes them to the file. It finishes the file
 * even if the run is killed.
 */
#ifndef CLI_RUN_CAPTURE_H
#define CLI_RUN_CAPTURE_H

#include <stdbool.h>
#include <sys/types.h>

struct capture_run {
    pid_t writer;
    int run_end; /* of a pipe; the writer finishes when it is closed */
    bool is_to_pipe;
};

/* Start the writer, and name it in the environment. Returns false after printing the reason. */
bool capture_start(struct capture_run *run, const char *file);

/* Wait until the file is complete. It does nothing to a zeroed @run. */
void capture_finish(struct capture_run *run);

#endif
