/* The launcher's part in --strict: it makes the run's report, and reads it at the end. */
#ifndef CLI_RUN_STRICT_H
#define CLI_RUN_STRICT_H

#include "model/mistakes.h"

#include <limits.h>
#include <stdbool.h>

enum {
    RUN_MISTAKES = 123
};

struct strict_run {
    char path[PATH_MAX];
    struct model_report *report, *enclosing; /* the second is that of a run around this one */
};

/* Make the report in the fabric's directory and put it in the environment, or say why not. */
bool strict_start(struct strict_run *run);

/* Sum up and remove the report. Returns the run's status, given the command's. */
int strict_finish(struct strict_run *run, int status);

#endif
