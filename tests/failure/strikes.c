#include "strikes.h"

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
    PLACES_MAX = 1 << 14
};

static struct struck {
    atomic_uint count;
    _Atomic uint64_t places[PLACES_MAX]; /* a hash set */
    struct strike {
        pid_t pid;
        const char *name;
        void *callers[DEPTH];
    } log[PLACES_MAX];
} * struck;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static atomic_bool is_armed;
static bool is_lasting;
static const char *_Atomic victim;

void strikes_prepare(void)
{
    struck = mmap(NULL, sizeof *struck, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    CHECK(struck != MAP_FAILED);
    backtrace(struck->log->callers, DEPTH); /* Its first call loads a library. */
}

unsigned strikes_count(void)
{
    return struck->count;
}

void strikes_arm(bool lasts)
{
    is_lasting = lasts;
    is_armed = true;
}

static bool claim(uint64_t place)
{
    for (uint64_t i = place >> 32, found;; i++) {
        found = 0;
        if (atomic_compare_exchange_strong(&struck->places[i % PLACES_MAX], &found, place))
            break;
        if (found == place)
            return false;
    }
    return true;
}

bool strikes(const char *name, int err)
{
    bool fails = victim && is_lasting && strcmp(victim, name) == 0;
    if (is_armed && !victim) {
        void *stack[DEPTH] = {0};
        uint64_t place = 1;
        for (int i = backtrace(stack, DEPTH); i-- > 0;)
            place = (place ^ (uintptr_t)stack[i]) * 0x9e3779b97f4a7c15 | 1;
        pthread_mutex_lock(&lock);
        if (!victim && claim(place)) {
            struct strike *strike = &struck->log[struck->count++];
            CHECK(struck->count < PLACES_MAX);
            *strike = (struct strike){.pid = getpid(), .name = name};
            memcpy(strike->callers, stack, sizeof stack);
            victim = name;
            fails = true;
        }
        pthread_mutex_unlock(&lock);
    }
    if (fails)
        errno = err;
    return fails;
}

bool strikes_have_hit(void)
{
    return victim;
}

bool strikes_report(pid_t pid)
{
    for (unsigned i = struck->count; i-- > 0;) {
        const struct strike *strike = &struck->log[i];
        if (strike->pid != pid)
            continue;
        fprintf(stderr, "it failed %s, called from (for addr2line -ife):", strike->name);
        for (int j = 0; j < DEPTH && strike->callers[j]; j++)
            fprintf(stderr, " %p", (void *)((char *)strike->callers[j] - 1));
        fprintf(stderr, "\n");
        return true;
    }
    return false;
}
