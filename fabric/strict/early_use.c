#include "strict/early_use.h"

#include "base/watchpoint.h"
#include "model/mistakes.h"

enum {
    RECEIVE_WATCHES = 2, /* the others are for reads and atomics, which end sooner */
    ALWAYS_WATCHED = 256,
    LATER_ONE_IN = 251
};

struct watch {
    struct watchpoint *watchpoint; /* NULL if this one is free */
    const void *owner;
    uint32_t index;
    struct label label;
    struct range buffer;
};

static struct early_use {
    struct watch watches[MAX_WATCHPOINTS]; /* those for receives first */
    uint64_t chances[2];
    struct range shared_buffer; /* the latest buffer that several requests used */
} early_use;

#define WATCHES_EACH(watch)                                        \
    for (struct watch * (watch) = early_use.watches;               \
         (watch) < early_use.watches + MAX_WATCHPOINTS; (watch)++) \
        if ((watch)->watchpoint)

static bool is_of_receive(const struct watch *watch)
{
    return watch < early_use.watches + RECEIVE_WATCHES;
}

static uintptr_t stop(struct watch *watch)
{
    uintptr_t touched_by = watchpoint_take(watch->watchpoint);
    watchpoint_clear(watch->watchpoint);
    watch->watchpoint = NULL;
    return touched_by;
}

void early_use_watch(const void *owner, uint32_t index, struct label label, struct range buffer,
                     bool is_receive)
{
    if (buffer.start >= buffer.end)
        return;
    struct watch *watch = early_use.watches + (is_receive ? 0 : RECEIVE_WATCHES);
    struct watch *end = early_use.watches + (is_receive ? RECEIVE_WATCHES : MAX_WATCHPOINTS);
    while (watch < end && watch->watchpoint)
        watch++;
    if (watch == end)
        return;
    uint64_t chance = early_use.chances[is_receive]++;
    if (chance < ALWAYS_WATCHED || chance % LATER_ONE_IN == 0)
        *watch =
            (struct watch){watchpoint_set(buffer.start, buffer.end), owner, index, label, buffer};
    if (!is_receive)
        model_note_reordering(MISTAKE_EARLY_USE,
                              "ibv_post_send: " LABEL " filled its buffer only as it completed",
                              LABEL_ARGS(label));
}

#define TOUCH "%s: the buffer of " LABEL ", at %#llx, was touched before its completion, by %s"
#define TOUCH_ARGS(watch, code)                                                           \
    is_of_receive(watch) ? "ibv_post_recv" : "ibv_post_send", LABEL_ARGS((watch)->label), \
        (unsigned long long)(watch)->buffer.iova, CODE_TEXT(code)

void early_use_check(const void *owner, uint32_t index, struct range filled, uint32_t qpn)
{
    WATCHES_EACH (watch) {
        if (watch->owner != owner || watch->index != index)
            continue;
        uintptr_t code = stop(watch);
        watch->label.qpn = qpn; /* A receive on an SRQ has no QP until now. */
        if (code && watch->buffer.start >= filled.start && watch->buffer.start < filled.end)
            model_mistake(MISTAKE_EARLY_USE, TOUCH, TOUCH_ARGS(watch, code));
    }
}

/*
 * Only note a touch: a program may free the buffer of a request that it has abandoned, and a
 * receive might never have got a payload.
 */
static void abandon(struct watch *watch)
{
    uintptr_t code = stop(watch);
    if (code)
        model_note_reordering(MISTAKE_EARLY_USE, TOUCH, TOUCH_ARGS(watch, code));
}

void early_use_abandon(const void *owner)
{
    WATCHES_EACH (watch)
        if (!owner || watch->owner == owner)
            abandon(watch);
}

/* The next message may be the reply to this send, so it could not have arrived before the touch. */
void early_use_reset(struct shared_rq *rq)
{
    WATCHES_EACH (watch) {
        if (watch->owner != rq || is_after(rq->taken, rq->receives[watch->index].position))
            continue;
        uintptr_t code = watchpoint_take(watch->watchpoint);
        if (code)
            model_note_reordering(MISTAKE_EARLY_USE, TOUCH, TOUCH_ARGS(watch, code));
    }
}

bool early_use_skip_shared(struct range range)
{
    bool found = false;
    WATCHES_EACH (watch) {
        if (is_of_receive(watch) && ranges_overlap(watch->buffer, range)) {
            stop(watch);
            found = true;
        }
    }
    if (found)
        early_use.shared_buffer = range;
    return found || ranges_overlap(early_use.shared_buffer, range);
}

void early_use_after_fork(void)
{
    early_use = (struct early_use){0};
    watchpoints_after_fork();
}
