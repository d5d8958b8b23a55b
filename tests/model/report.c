#include "report.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>
#include <verbena.h>

static const struct {
    const char *name, *text;
} rules[RULES] = {
    [RULE_MESSAGE] = {"message", "Messages and notifications arrive once, whole and in order."},
    [RULE_PUT] = {"put", "A put is there before what follows it, and no older one comes back."},
    [RULE_REPLAY] = {"replay", "A put that has arrived is never repeated."},
    [RULE_ATOMIC] = {"atomic", "An atomic happens once, unless it is in doubt or refused."},
    [RULE_CARD] = {"card", "All atomics on a region go through one card of its owner."},
    [RULE_OUTCOME] = {"outcome", "Every accepted operation has exactly one outcome."},
    [RULE_FAILURE] = {"failure", "Nothing fails without a reason. A short fault is none."},
    [RULE_FLUSH] = {"flush", "A flush gives 0 only if all before it arrived and succeeded."},
    [RULE_CLOSE] = {"close", "A close gives 0 only if all before it arrived."},
    [RULE_LOSS] = {"loss", "Without a fault, a close reports no loss if all arrived."},
    [RULE_QUIET] = {"quiet", "After a flush, earlier quiet receives hold their messages."},
    [RULE_BUFFER] = {"buffer", "The library never writes to memory that it has given back."},
    [RULE_FREE] = {"free", "vb_mem_free() gives VB_EBUSY just while operations use the region."},
    [RULE_FORK] = {"fork", "A forked child has none of the library's handles or memory."},
    [RULE_COLLECTIVE] = {"collective", "Collectives give the right data while all ranks live."},
    [RULE_PROGRESS] = {"progress", "No call waits for ever."},
    [RULE_CRASH] = {"crash", "No rank crashes."},
};

static struct history *history;
static char own_name[16];
static bool is_selected[RULES], is_rank, traces;

static void select_rules(const char *list)
{
    bool excludes = !*list || *list == '^';
    for (int rule = 0; rule < RULES; rule++)
        is_selected[rule] = excludes;
    for (list += *list == '^'; *list; list += *list == ',') {
        size_t len = strcspn(list, ",");
        int rule = 0;
        while (rule < RULES &&
               (strlen(rules[rule].name) != len || strncmp(rules[rule].name, list, len) != 0))
            rule++;
        if (rule == RULES) {
            fprintf(stderr, "MODEL_RULES names no rule at '%s'. These are the rules:\n", list);
            for (rule = 0; rule < RULES; rule++)
                fprintf(stderr, "  %-11s%s\n", rules[rule].name, rules[rule].text);
            exit(EXIT_CANNOT_RUN);
        }
        is_selected[rule] = !excludes;
        list += len;
    }
}

void report_start(struct history *shared, int rank)
{
    const char *list = getenv("MODEL_RULES");
    history = shared;
    is_rank = rank >= 0;
    if (!is_rank)
        history->began_at_ms = now_ms();
    traces = getenv("MODEL_TRACE");
    snprintf(own_name, sizeof own_name, rank < 0 ? "fault" : "rank %d", rank);
    select_rules(list ? list : "");
}

int64_t now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

void note(const char *format, ...)
{
    char line[sizeof history->lines[0]] = "";
    va_list arguments;
    int len = snprintf(line, sizeof line, "%7.3f %s: ", (now_ms() - history->began_at_ms) / 1e3,
                       own_name);
    va_start(arguments, format);
    vsnprintf(line + len, sizeof line - len, format, arguments);
    va_end(arguments);
    memcpy(history->lines[history->count++ % HISTORY_LINES], line, sizeof line);
    if (traces)
        fprintf(stderr, "%s\n", line);
}

void print_history(const char *text, unsigned count)
{
    unsigned end = history->count, at = end;
    while (count && at && end - at < HISTORY_LINES)
        count -= strstr(history->lines[--at % HISTORY_LINES], text) != NULL;
    for (; at < end; at++) {
        const char *line = history->lines[at % HISTORY_LINES];
        if (strstr(line, text) || strstr(line, " fault: "))
            fprintf(stderr, "  %s\n", line);
    }
}

const char *subject(const char *format, ...)
{
    static char text[32];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    return text;
}

void report(enum rule rule, const char *about, const char *format, ...)
{
    char text[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    if (!is_selected[rule]) {
        note("%s passed over rule %s: %s", about, rules[rule].name, text);
        return;
    }
    /* Only the first is printed, since the rest may follow from it. Its exit ends the run. */
    if (atomic_exchange(&history->is_reported, true) && is_rank)
        for (;;)
            pause();
    print_history(about, 40);
    fprintf(stderr, "BROKEN %s: %s %s\n  The rule: %s\n", rules[rule].name, about, text,
            rules[rule].text);
    if (is_rank)
        fprintf(stderr, "  Found by %s, whose last error was: %s\n", own_name, vb_error());
    _exit(EXIT_BROKEN);
}

void cannot_run(const char *what, const char *file, int line)
{
    fprintf(stderr, "%s:%d: cannot run without %s\n  errno: %s\n  last error: %s\n", file, line,
            what, strerror(errno), vb_error());
    _exit(EXIT_CANNOT_RUN);
}
