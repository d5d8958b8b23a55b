#include "shared/visit.h"

#include "base/raw.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

_Thread_local struct visitor *this_visitor;

static pthread_key_t thread_exit;
static pthread_once_t thread_exit_once = PTHREAD_ONCE_INIT;

static void visitor_destroy(void *unused)
{
    (void)unused;
    if (!this_visitor)
        return;
    table_release(TABLE_VISITORS, this_visitor - shared->visitors);
    this_visitor = NULL;
}

static void watch_thread_exits(void)
{
    pthread_key_create(&thread_exit, visitor_destroy);
}

/* Reset the record of a dead thread. */
static void visitor_clear(void *record)
{
    struct visitor *visitor = record;
    uint32_t sequence = visitor->sequence;
    errand_cancel(visitor);
    if (sequence & 1) {
        member_of(visitor->target)->has_orphans = true;
        visitor->sequence = sequence + 1;
    }
}

COLD struct visitor *visitor_create(void)
{
    uint32_t index = table_claim(TABLE_VISITORS, 1, (struct reclaim){.clear = visitor_clear});
    if (!index)
        return NULL;
    this_visitor = &shared->visitors[index];
    TELL_VALGRIND(MAKE_MEM_DEFINED, this_visitor, sizeof(*this_visitor));
    this_visitor->thread = gettid();
    pthread_once(&thread_exit_once, watch_thread_exits);
    pthread_setspecific(thread_exit, this_visitor);
    return this_visitor;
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
void visit_revoke(struct visitor *visitor, uint32_t sequence)
{
    visitor->revoked = sequence;
    for (size_t i = 0; i < COUNT_OF(visitor->remote); i++)
        visitor->remote[i].length = 0;
}

bool visit_is_over(struct visitor *visitor, uint32_t sequence)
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
    visit_revoke(visitor, sequence);
    return is_suspended(visitor);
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
