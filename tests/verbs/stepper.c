#include "stepper.h"

#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

/* This signal marks the start and the end. The child ignores it once it is detached. */
#define MARK SIGURG

void stepper_begin(void)
{
    CHECK(ptrace(PTRACE_TRACEME, 0, NULL, NULL) == 0);
    raise(MARK);
}

void stepper_end(void)
{
    raise(MARK);
}

/* Returns false at a mark. */
static bool await_stop(struct child child)
{
    int status;
    CHECK(waitpid(child.pid, &status, 0) == child.pid && WIFSTOPPED(status));
    CHECK(WSTOPSIG(status) == SIGTRAP || WSTOPSIG(status) == MARK);
    return WSTOPSIG(status) == SIGTRAP;
}

static bool step(struct child child, enum __ptrace_request how)
{
    CHECK(ptrace(how, child.pid, NULL, NULL) == 0);
    return await_stop(child);
}

static uint64_t digest(uint64_t sum, const void *start, size_t bytes)
{
    for (const uint64_t *word = start; bytes; bytes -= sizeof(*word))
        sum += *word * ((uintptr_t)word | 1), word++;
    return sum;
}

/* The file is sparse, and reading a hole would fill it. */
static uint64_t digest_shared_file(void)
{
    static const char *file;
    static int fd;
    if (!file) {
        char path[PATH_MAX];
        snprintf(path, sizeof(path), "%s/devices", getenv("VERBENA_FABRIC"));
        CHECK((fd = open(path, O_RDONLY | O_CLOEXEC)) >= 0);
        file = mmap(NULL, lseek(fd, 0, SEEK_END), PROT_READ, MAP_SHARED, fd, 0);
        CHECK(file != MAP_FAILED);
    }
    uint64_t sum = 0;
    for (off_t start, end = 0; (start = lseek(fd, end, SEEK_DATA)) >= 0;) {
        end = lseek(fd, start, SEEK_HOLE);
        sum = digest(sum, file + start, end - start);
    }
    return sum;
}

static uint64_t what_others_see(const struct end *end)
{
    return digest(digest_shared_file(), end->buffer, end->mr->length) +
           is_readable(end->channel->fd, 0);
}

bool step_through_changes(struct child child, unsigned count, const struct end *watched)
{
    CHECK(!await_stop(child));
    for (uint64_t before = what_others_see(watched); count;) {
        if (!step(child, PTRACE_SINGLESTEP))
            return false;
        uint64_t now = what_others_see(watched);
        count -= now != before;
        before = now;
    }
    return true;
}

bool step_through_calls(struct child child, unsigned count)
{
    CHECK(!await_stop(child));
    while (count--)
        if (!step(child, PTRACE_SYSCALL))
            return false;
    return true;
}

void stepper_release(struct child child)
{
    CHECK(ptrace(PTRACE_DETACH, child.pid, NULL, NULL) == 0);
}
