/* What to measure. A client sends its plan to the listener as the text of its options. */
#ifndef CLI_BENCH_PLAN_H
#define CLI_BENCH_PLAN_H

#include <stdbool.h>
#include <stdint.h>

enum {
    PLAN_MAX_SIZES = 128,
    PLAN_TEXT_BYTES = 4096
};

enum memory_kind {
    MEMORY_ALLOC,
    MEMORY_REGISTERED,
    MEMORY_UNREGISTERED
};

extern const char *const memory_kind_names[];

/* Which calls send and receive. */
enum style {
    STYLE_FASTEST,  /* blocking round trips, and streams that gather their sends */
    STYLE_BLOCKING, /* vb_send() and vb_recv(), with no flags */
    STYLE_EVENTS    /* VB_ASYNC and vb_poll(): an event for each send and each arrival */
};

/* The options that a plan takes. Each is a letter, as getopt_long() returns it. */
enum plan_key {
    PLAN_PATTERN = 'P',
    PLAN_SIZE = 's',
    PLAN_ITERS = 'i',
    PLAN_TIME = 'T',
    PLAN_VERIFY = 'V',
    PLAN_BLOCKING = 'B',
    PLAN_ISOLATED = 'O',
    PLAN_STYLE = 'Y',
    PLAN_MEMORY = 'M',
    PLAN_SENDERS = 'S',
    PLAN_IDLE = 'I'
};

struct plan {
    const struct pattern *pattern;
    uint64_t sizes[PLAN_MAX_SIZES];
    unsigned size_count;
    uint64_t iters;   /* 0 to fill time_ms */
    uint64_t time_ms; /* for each size */
    uint64_t senders; /* 0 for half of the ranks */
    uint64_t idle;
    enum memory_kind memory;
    enum style style;
    bool memory_is_chosen, verify, isolated;
    bool blocking;              /* a stream's receiver calls vb_recv(), not vb_poll() */
    char text[PLAN_TEXT_BYTES]; /* a line for each option: its key, then its value */
};

/* On failure, these print the cause and return false. */
bool plan_set(struct plan *plan, enum plan_key key, const char *value);
bool plan_read(struct plan *plan, char *text);

/* Fill in the pattern's defaults, and check the plan against the number of @ranks. */
bool plan_complete(struct plan *plan, int ranks);

#endif
