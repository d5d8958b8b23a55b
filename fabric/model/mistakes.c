#include "model/mistakes.h"

#include "model/environment.h"
#include "model/explain.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    NAMED_OF_A_KIND = 3
};

static const struct {
    const char *id, *rule;
} kinds[] = {
#define MISTAKE(code, id, rule) {id, rule},
    MODEL_MISTAKES(MISTAKE)
#undef MISTAKE
};

static struct model_report *report;

const char *model_mistake_id(enum model_mistake mistake)
{
    return kinds[mistake].id;
}

const char *model_mistake_rule(enum model_mistake mistake)
{
    return kinds[mistake].rule;
}

struct model_report *model_report_map(const char *path)
{
    int fd = open(path, O_RDWR | O_CLOEXEC | O_NOFOLLOW);
    if (fd < 0)
        return NULL;
    struct stat file;
    void *mapped = MAP_FAILED;
    errno = EPROTO;
    if (fstat(fd, &file) == 0 && file.st_size == sizeof *report)
        mapped = mmap(NULL, sizeof *report, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    close(fd);
    return mapped == MAP_FAILED ? NULL : mapped;
}

/* Map it at load: by its first mistake a program may have changed user or used all descriptors. */
__attribute__((constructor)) static void map_report(void)
{
    int saved = errno;
    if (model_is_strict())
        report = model_report_map(model_strict_report());
    errno = saved;
}

void model_mistake(enum model_mistake mistake, const char *format, ...)
{
    static _Atomic uint64_t counts[MISTAKE_COUNT];
    uint64_t count = ++counts[mistake];
    if (count > NAMED_OF_A_KIND)
        return;
    if (report)
        report->mistakes++;
    char text[512];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    model_complain("mistake (%s): %s. Rule: %s.%s", kinds[mistake].id, text, kinds[mistake].rule,
                   count == NAMED_OF_A_KIND ? " No more of this kind are named." : "");
}

void model_note_reordering(enum model_mistake mistake, const char *format, ...)
{
    struct model_reordering *latest = report ? &report->latest[mistake] : NULL;
    if (!latest || atomic_exchange(&latest->is_being_written, 1))
        return;
    va_list args;
    va_start(args, format);
    vsnprintf(latest->text, sizeof latest->text, format, args);
    va_end(args);
    latest->is_being_written = 0;
}
