#include "bench/plan.h"

#include "bench/bench.h"
#include "cli.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

enum {
    MAX_SIZE_BYTES = 1 << 30,
    MAX_IDLE = 100000,
    DEFAULT_TIME_MS = 300
};

const char *const memory_kind_names[] = {"alloc", "registered", "unregistered", NULL};

/* One size, or FROM:TO for FROM and its doublings. */
static bool add_sizes(struct plan *plan, char *range)
{
    const char *first = strsep(&range, ":");
    uint64_t size, last;
    if (!cli_bytes("--size", first, MAX_SIZE_BYTES, &size) ||
        !cli_bytes("--size", range ? range : first, MAX_SIZE_BYTES, &last))
        return false;
    if (last < size)
        return !cli_usage("--size %s:%s runs backwards", first, range);
    for (; size <= last; size = size ? 2 * size : 1) {
        if (plan->size_count == PLAN_MAX_SIZES)
            return !cli_usage("--size takes at most %d sizes", PLAN_MAX_SIZES);
        plan->sizes[plan->size_count++] = size;
    }
    return true;
}

static bool set_sizes(struct plan *plan, const char *value)
{
    char copy[PLAN_TEXT_BYTES], *rest = copy;
    snprintf(copy, sizeof copy, "%s", value);
    plan->size_count = 0;
    while (rest)
        if (!add_sizes(plan, strsep(&rest, ",")))
            return false;
    return true;
}

static bool set_pattern(struct plan *plan, const char *name)
{
    for (plan->pattern = patterns; plan->pattern->name; plan->pattern++)
        if (strcmp(name, plan->pattern->name) == 0)
            return true;
    return !cli_usage("there is no pattern '%s'", name);
}

static bool set_memory(struct plan *plan, const char *name)
{
    for (plan->memory = 0; memory_kind_names[plan->memory]; plan->memory++)
        if (strcmp(name, memory_kind_names[plan->memory]) == 0)
            return plan->memory_is_chosen = true;
    return !cli_usage("--memory takes alloc, registered or unregistered, not '%s'", name);
}

static bool set_style(struct plan *plan, const char *name)
{
    plan->style = strcmp(name, "blocking") == 0 ? STYLE_BLOCKING
                  : strcmp(name, "events") == 0 ? STYLE_EVENTS
                                                : STYLE_FASTEST;
    return plan->style != STYLE_FASTEST ||
           !cli_usage("--style takes blocking or events, not '%s'", name);
}

bool plan_set(struct plan *plan, enum plan_key key, const char *value)
{
    size_t used = strlen(plan->text), room = sizeof plan->text - used;
    if ((size_t)snprintf(plan->text + used, room, "%c%s\n", key, value) >= room)
        return !cli_usage("the options are longer than %d bytes", PLAN_TEXT_BYTES);
    switch (key) {
    case PLAN_PATTERN:
        return set_pattern(plan, value);
    case PLAN_SIZE:
        return set_sizes(plan, value);
    case PLAN_ITERS:
        return cli_number("--iters", value, 1, 1ULL << 48, &plan->iters);
    case PLAN_TIME:
        return cli_milliseconds("--time-ms", value, false, &plan->time_ms);
    case PLAN_VERIFY:
        return plan->verify = true;
    case PLAN_BLOCKING:
        return plan->blocking = true;
    case PLAN_ISOLATED:
        return plan->isolated = true;
    case PLAN_STYLE:
        return set_style(plan, value);
    case PLAN_MEMORY:
        return set_memory(plan, value);
    case PLAN_SENDERS:
        return cli_number("--senders", value, 1, VB_RANKS_MAX, &plan->senders);
    case PLAN_IDLE:
        return cli_number("--idle", value, 0, MAX_IDLE, &plan->idle);
    }
    return !cli_fail("the client asks for an option that this version lacks");
}

bool plan_read(struct plan *plan, char *text)
{
    *plan = (struct plan){0};
    for (char *at = text; *at; at++) /* it may appear in error messages */
        if (*at != '\n' && !isprint((unsigned char)*at))
            *at = '?';
    for (const char *line; (line = strsep(&text, "\n")) && *line;)
        if (!plan_set(plan, line[0], line + 1))
            return false;
    return plan->pattern || !cli_fail("the client names no pattern");
}

bool plan_complete(struct plan *plan, int ranks)
{
    const struct pattern *pattern = plan->pattern;
    if (ranks < 2)
        return !cli_usage("%s needs at least 2 ranks", pattern->name);
    if (plan->senders && pattern->shape != SHAPE_M_TO_N)
        return !cli_usage("--senders applies only to m-to-n");
    if (plan->senders >= (uint64_t)ranks)
        return !cli_usage("--senders leaves none of the %d ranks to receive", ranks);
    if (plan->blocking && !pattern->is_stream)
        return !cli_usage("--blocking applies only to patterns that stream messages");
    if (plan->isolated && !pattern->is_collective)
        return !cli_usage("--isolated applies only to collectives");
    if (plan->style != STYLE_FASTEST && (!pattern->is_round_trip || pattern->shape != SHAPE_PAIRS))
        return !cli_usage("--style applies only to pingpong, stream and tune");
    if (plan->style != STYLE_FASTEST && plan->blocking)
        return !cli_usage("--style chooses the receiver's calls too, so leave out --blocking");
    for (size_t i = 0; pattern->is_list && i < plan->size_count; i++)
        if (!plan->sizes[i])
            return !cli_usage("%s takes no --size 0, since a list skips empty pieces",
                              pattern->name);
    if (!plan->time_ms)
        plan->time_ms = DEFAULT_TIME_MS;
    return (plan->size_count && !pattern->has_fixed_size) || set_sizes(plan, pattern->sizes);
}
