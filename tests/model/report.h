/* The rules by name, the history of a run, and what is printed when a rule is broken. */
#ifndef MODEL_REPORT_H
#define MODEL_REPORT_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

enum rule {
    RULE_PUT,
    RULE_MESSAGE,
    RULE_REPLAY,
    RULE_ATOMIC,
    RULE_CARD,
    RULE_OUTCOME,
    RULE_FAILURE,
    RULE_FLUSH,
    RULE_CLOSE,
    RULE_LOSS,
    RULE_QUIET,
    RULE_BUFFER,
    RULE_FREE,
    RULE_FORK,
    RULE_COLLECTIVE,
    RULE_PROGRESS,
    RULE_CRASH,
    RULES
};

enum {
    EXIT_BROKEN = 10, /* Sanitizers and the launcher use other statuses. */
    EXIT_CANNOT_RUN,
    HISTORY_LINES = 1 << 16,
};

/* Shared by all processes of a run. */
struct history {
    int64_t began_at_ms;
    atomic_bool is_reported;
    atomic_uint count;
    char lines[HISTORY_LINES][256];
};

/* Reads MODEL_RULES and MODEL_TRACE. @rank is -1 in the process that starts the ranks. */
void report_start(struct history *shared, int rank);

/* The same clock in all processes. */
int64_t now_ms(void);

/* Add a line to the history. */
__attribute__((format(printf, 1, 2))) void note(const char *format, ...);

/* Print the last @count lines that hold @text, and the faults among them. */
void print_history(const char *text, unsigned count);

/* The words by which history lines name something. They last until the next call. */
__attribute__((format(printf, 1, 2))) const char *subject(const char *format, ...);

/* Print the rule and the history of @about, and exit; or return if the rule is not selected. */
__attribute__((format(printf, 3, 4))) void report(enum rule rule, const char *about,
                                                  const char *format, ...);

/* For what the test itself needs. */
_Noreturn void cannot_run(const char *what, const char *file, int line);
#define NEED(condition) ((condition) ? (void)0 : cannot_run(#condition, __FILE__, __LINE__))

#endif
