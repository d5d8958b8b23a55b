#include "memory/visit.h"

#include "base/raw.h"
#include "memory/errand.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum {
    TURNS_BEFORE_ASKING = 72, /* whether a visitor is suspended, which takes system calls */
    REVOKE_AFTER_MS = 20,     /* makes a long copy stop at its next piece */
    GIVE_UP_AFTER_MS = 5000   /* frozen, or suspended in a pid namespace that we cannot see */
};

_Thread_local struct visitor *this_visitor;

static pthread_key_t thread_exit;
static pthread_once_t thread_exit_once = PTHREAD_ONCE_INIT;

static void visitor_destroy(void *unused)
{
    (void)unused;
    if (!this_visitor)
        return;
    errand_free_buffer(this_visitor);
    table_release(TABLE_VISITORS, this_visitor - shared->visitors);
    this_visitor = NULL;
}

static void watch_thread_exits(void)
{
    pthread_key_create(&thread_exit, visitor_destroy);
}

COLD struct visitor *visitor_create(void)
{
    uint32_t index = table_claim(TABLE_VISITORS, 1);
    if (!index)
        return NULL;
    this_visitor = &shared->visitors[index];
    TELL_VALGRIND(MAKE_MEM_DEFINED, this_visitor, sizeof(*this_visitor));
    this_visitor->thread = gettid();
    this_visitor->errand.buffer = 0;
    pthread_once(&thread_exit_once, watch_thread_exits);
    pthread_setspecific(thread_exit, this_visitor);
    return this_visitor;
}

void visitor_clear(struct visitor *visitor)
{
    uint32_t sequence = visitor->sequence;
    errand_cancel(visitor);
    if (sequence & 1) {
        member_of(visitor->target)->has_orphans = true;
        visitor->sequence = sequence + 1;
    }
}

static bool is_suspended(struct visitor *visitor)
{
    char text[128];
    snprintf(text, sizeof(text), "/proc/%d/task/%d/stat", model_pid(visitor->owner),
             visitor->thread);
    int fd = raw_open(text, O_RDONLY);
    if (fd < 0)
        return false;
    long length = raw_read(fd, text, sizeof(text) - 1);
    raw_close(fd);
    text[length > 0 ? length : 0] = '\0';
    const char *name_end = strrchr(text, ')');
    return name_end && name_end[1] && (name_end[2] == 'T' || name_end[2] == 't');
}

/*
 * The kernel reads the ranges of process_vm_writev() from the record. A thread is suspended
 * between system calls, never in this one, so emptying them makes its next call do nothing.
 */
static void revoke_visit(struct visitor *visitor, uint32_t sequence)
{
    visitor->revoked = sequence;
    for (size_t i = 0; i < COUNT_OF(visitor->remote); i++)
        visitor->remote[i].length = 0;
}

static bool visit_is_over(struct visitor *visitor, uint32_t sequence)
{
    if (visitor->sequence != sequence)
        return true;
    model_id owner = visitor->owner;
    if (model_alive(owner))
        return false;
    if (owner && swap_if(&visitor->owner, owner, model_self)) {
        visitor_clear(visitor);
        table_release(TABLE_VISITORS, visitor - shared->visitors);
    }
    return true;
}

void visitors_bury_the_dead(void)
{
    TABLE_EACH (visitor, visitors, TABLE_VISITORS) {
        uint32_t sequence = visitor->sequence;
        if ((sequence & 1) && visitor->target == model_self)
            visit_is_over(visitor, sequence);
    }
}

bool visit_is_harmless(struct visitor *visitor, uint32_t sequence)
{
    if (visit_is_over(visitor, sequence))
        return true;
    if (!is_suspended(visitor))
        return false;
    revoke_visit(visitor, sequence);
    return is_suspended(visitor);
}

/* Returns whether the visit is over, rather than merely revoked. */
static bool await_visit(struct visitor *visitor, uint32_t sequence)
{
    uint64_t start_ns = model_now_ns();
    for (unsigned turn = 0; !visit_is_over(visitor, sequence); turn++) {
        uint64_t waited_ms = (model_now_ns() - start_ns) / MS;
        if (waited_ms >= REVOKE_AFTER_MS && visitor->revoked != sequence)
            revoke_visit(visitor, sequence);
        if (waited_ms >= GIVE_UP_AFTER_MS ||
            (turn >= TURNS_BEFORE_ASKING && visit_is_harmless(visitor, sequence)))
            break;
        if (errand_is_asked(visitor))
            errands_run();
        back_off(turn);
    }
    errands_await();
    return visit_is_over(visitor, sequence);
}

enum concern {
    ABOUT_NUMBER,
    ABOUT_KEY,
    ABOUT_MEMORY,
    ABOUT_ALL
};

static bool concerns(struct visitor *visitor, enum concern concern, uint32_t value)
{
    if ((concern == ABOUT_KEY || concern == ABOUT_MEMORY) && visitor->owner == model_self)
        return true;
    if (visitor->target != model_self)
        return false;
    return concern >= ABOUT_MEMORY ||
           value == (concern == ABOUT_KEY ? visitor->key : visitor->number);
}

static bool await_visitors(enum concern concern, uint32_t value)
{
    bool all_left = true;
    TABLE_EACH (visitor, visitors, TABLE_VISITORS) {
        uint32_t sequence = visitor->sequence;
        if ((sequence & 1) && concerns(visitor, concern, value))
            all_left &= await_visit(visitor, sequence);
    }
    return all_left;
}

void visitors_await_number(uint32_t number)
{
    await_visitors(ABOUT_NUMBER, number);
}

void visitors_await_key(uint32_t key)
{
    await_visitors(ABOUT_KEY, key);
}

void visitors_await_memory(void)
{
    /* Two threads in visits would wait for each other. */
    if (!this_visitor || !(PEEK(this_visitor->sequence) & 1))
        await_visitors(ABOUT_MEMORY, 0);
}

bool visitors_await_all(void)
{
    return await_visitors(ABOUT_ALL, 0);
}

static bool is_visiting(struct visitor *visitor)
{
    return (visitor->sequence & 1) && model_alive(visitor->owner);
}

bool visitors_are_in(model_id process)
{
    TABLE_EACH (visitor, visitors, TABLE_VISITORS)
        if (is_visiting(visitor) && visitor->target == process)
            return true;
    return false;
}

bool visitors_left_orphans(model_id process)
{
    TABLE_EACH (visitor, visitors, TABLE_VISITORS)
        if (visitor->target == process && (visitor->sequence & 1) && !model_alive(visitor->owner))
            return true;
    return member_of(process)->has_orphans;
}

uint32_t visitors_oldest_epoch(void)
{
    uint32_t oldest = shared->epoch;
    TABLE_EACH (visitor, visitors, TABLE_VISITORS) {
        if (!is_visiting(visitor) ||
            (visitor->target != model_self && visitor->owner != model_self))
            continue;
        uint32_t epoch = visitor->epoch;
        if (is_after(oldest, epoch))
            oldest = epoch;
    }
    return oldest;
}

void visits_forget(void)
{
    this_visitor = NULL;
}
