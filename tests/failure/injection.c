#include "injection.h"

#include "harness/check.h"

#include <errno.h>
#include <execinfo.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    DEPTH = 7, /* of which two or three are this suite's own */
    SITES_MAX = 1 << 14
};

static struct injected {
    atomic_uint count;
    _Atomic uint64_t sites[SITES_MAX]; /* a hash set */
    struct injection {
        pid_t pid;
        const char *name;
        void *callers[DEPTH];
    } log[SITES_MAX];
} * injected;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static atomic_bool is_armed;
static bool is_lasting;
static const char *_Atomic failed_call;

void injection_prepare(void)
{
    injected =
        mmap(NULL, sizeof *injected, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    CHECK(injected != MAP_FAILED);
    backtrace(injected->log->callers, DEPTH); /* Its first call loads a library. */
}

unsigned injection_count(void)
{
    return injected->count;
}

void injection_arm(bool lasts)
{
    is_lasting = lasts;
    is_armed = true;
}

static bool claim(uint64_t site)
{
    for (uint64_t i = site >> 32, found;; i++) {
        found = 0;
        if (atomic_compare_exchange_strong(&injected->sites[i % SITES_MAX], &found, site))
            break;
        if (found == site)
            return false;
    }
    return true;
}

bool should_fail(const char *name, int err)
{
    bool fails = failed_call && is_lasting && strcmp(failed_call, name) == 0;
    if (is_armed && !failed_call) {
        void *stack[DEPTH] = {0};
        uint64_t site = 1;
        for (int i = backtrace(stack, DEPTH); i-- > 0;)
            site = (site ^ (uintptr_t)stack[i]) * 0x9e3779b97f4a7c15 | 1;
        pthread_mutex_lock(&lock);
        if (!failed_call && claim(site)) {
            struct injection *injection = &injected->log[injected->count++];
            CHECK(injected->count < SITES_MAX);
            *injection = (struct injection){.pid = getpid(), .name = name};
            memcpy(injection->callers, stack, sizeof stack);
            failed_call = name;
            fails = true;
        }
        pthread_mutex_unlock(&lock);
    }
    if (fails)
        errno = err;
    return fails;
}

bool injection_has_fired(void)
{
    return failed_call;
}

bool injection_report(pid_t pid)
{
    for (unsigned i = injected->count; i-- > 0;) {
        const struct injection *injection = &injected->log[i];
        if (injection->pid != pid)
            continue;
        fprintf(stderr, "it failed %s, called from (for addr2line -ife):", injection->name);
        for (int j = 0; j < DEPTH && injection->callers[j]; j++)
            fprintf(stderr, " %p", (void *)((char *)injection->callers[j] - 1));
        fprintf(stderr, "\n");
        return true;
    }
    return false;
}
