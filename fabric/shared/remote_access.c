#include "shared/remote_access.h"

#include "base/raw.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

_Thread_local struct accessor *this_accessor;

static pthread_key_t thread_exit;
static pthread_once_t thread_exit_once = PTHREAD_ONCE_INIT;

static void accessor_destroy(void *unused)
{
    (void)unused;
    if (!this_accessor)
        return;
    table_release(TABLE_ACCESSORS, this_accessor - shared->accessors);
    this_accessor = NULL;
}

static void watch_thread_exits(void)
{
    pthread_key_create(&thread_exit, accessor_destroy);
}

/* Reset the record of a dead thread. */
static void accessor_clear(void *record)
{
    struct accessor *accessor = record;
    uint32_t sequence = accessor->sequence;
    proxy_cancel(accessor);
    if (sequence & 1) {
        member_of(accessor->target)->has_orphans = true;
        accessor->sequence = sequence + 1;
    }
}

COLD struct accessor *accessor_create(void)
{
    uint32_t index = table_claim(TABLE_ACCESSORS, 1, (struct reclaim){.clear = accessor_clear});
    if (!index)
        return NULL;
    this_accessor = &shared->accessors[index];
    TELL_VALGRIND(MAKE_MEM_DEFINED, this_accessor, sizeof(*this_accessor));
    this_accessor->thread = gettid();
    pthread_once(&thread_exit_once, watch_thread_exits);
    pthread_setspecific(thread_exit, this_accessor);
    return this_accessor;
}

static bool is_suspended(struct accessor *accessor)
{
    char text[128];
    snprintf(text, sizeof(text), "/proc/%d/task/%d/stat", model_pid(accessor->owner),
             accessor->thread);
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
 * process_vm_writev() reads its remote ranges from the record. A thread is suspended only between
 * system calls, so emptying the ranges makes its next call copy nothing.
 */
void access_revoke(struct accessor *accessor, uint32_t sequence)
{
    accessor->revoked = sequence;
    for (size_t i = 0; i < COUNT_OF(accessor->remote); i++)
        accessor->remote[i].length = 0;
}

bool access_is_over(struct accessor *accessor, uint32_t sequence)
{
    if (accessor->sequence != sequence)
        return true;
    model_id owner = accessor->owner;
    if (model_alive(owner))
        return false;
    if (owner && cas32(&accessor->owner, owner, model_self)) {
        accessor_clear(accessor);
        table_release(TABLE_ACCESSORS, accessor - shared->accessors);
    }
    return true;
}

void accessors_reap_dead(void)
{
    TABLE_EACH (accessor, accessors, TABLE_ACCESSORS) {
        uint32_t sequence = accessor->sequence;
        if ((sequence & 1) && accessor->target == model_self)
            access_is_over(accessor, sequence);
    }
}

bool access_is_harmless(struct accessor *accessor, uint32_t sequence)
{
    if (access_is_over(accessor, sequence))
        return true;
    if (!is_suspended(accessor))
        return false;
    access_revoke(accessor, sequence);
    return is_suspended(accessor);
}

static bool is_active(struct accessor *accessor)
{
    return (accessor->sequence & 1) && model_alive(accessor->owner);
}

bool accessors_are_in(model_id process)
{
    TABLE_EACH (accessor, accessors, TABLE_ACCESSORS)
        if (is_active(accessor) && accessor->target == process)
            return true;
    return false;
}

bool accessors_left_orphans(model_id process)
{
    TABLE_EACH (accessor, accessors, TABLE_ACCESSORS)
        if (accessor->target == process && (accessor->sequence & 1) &&
            !model_alive(accessor->owner))
            return true;
    return member_of(process)->has_orphans;
}

uint32_t accessors_oldest_epoch(void)
{
    uint32_t oldest = shared->epoch;
    TABLE_EACH (accessor, accessors, TABLE_ACCESSORS) {
        if (!is_active(accessor) ||
            (accessor->target != model_self && accessor->owner != model_self))
            continue;
        uint32_t epoch = accessor->epoch;
        if (is_after(oldest, epoch))
            oldest = epoch;
    }
    return oldest;
}

void accessors_after_fork(void)
{
    this_accessor = NULL;
}
