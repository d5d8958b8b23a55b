#include "run/strict.h"

#include "cli.h"
#include "model/environment.h"
#include "model/files.h"
#include "run/environment.h"
#include "run/words.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

bool strict_start(struct strict_run *run)
{
    run->enclosing = model_is_strict() ? model_report_map(model_strict_report()) : NULL;
    model_file_path(0, "report.XXXXXX", run->path);
    int fd = mkostemp(run->path, O_CLOEXEC);
    if (fd >= 0 && !(errno = posix_fallocate(fd, 0, sizeof *run->report)))
        run->report = model_report_map(run->path);
    if (!run->report)
        cli_fail("cannot make %s: %s", run->path, strerror(errno));
    if (fd >= 0)
        close(fd);
    return run->report && environment_set(MODEL_ENV_STRICT, run->path);
}

static void show_reorderings(const struct model_report *report)
{
    for (enum model_mistake kind = 0; kind < MISTAKE_COUNT; kind++) {
        char text[sizeof report->latest[kind].text];
        snprintf(text, sizeof text, "%.*s", (int)sizeof text - 1, report->latest[kind].text);
        words_make_printable(text);
        if (text[0])
            fprintf(stderr, "verbena: possible cause of the failure (%s): %s. Rule: %s.\n",
                    model_mistake_id(kind), text, model_mistake_rule(kind));
    }
}

int strict_finish(struct strict_run *run, int status)
{
    uint32_t mistakes = run->report->mistakes;
    unlink(run->path);
    if (run->enclosing)
        run->enclosing->mistakes += mistakes;
    if (mistakes)
        fprintf(stderr, "verbena: --strict named %u mistake%s\n", mistakes,
                mistakes == 1 ? "" : "s");
    else if (status)
        show_reorderings(run->report);
    return mistakes && !status ? RUN_MISTAKES : status;
}
