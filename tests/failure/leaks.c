#include "leaks.h"

#include "support/support.h"

#include <stdatomic.h>

enum {
    ENTRIES_MAX = 1 << 14,
    WAIT_LIMIT_MS = 10000
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static atomic_bool is_open;
static atomic_uint count;
static struct entry {
    const char *name;
    uintptr_t handle;
} entries[ENTRIES_MAX];

void leaks_start(void)
{
    is_open = true;
}

void leaks_track(const char *name, uintptr_t handle)
{
    if (!is_open)
        return;
    pthread_mutex_lock(&lock);
    if (count == ENTRIES_MAX)
        FAIL("the library holds %d resources, the last from %s", ENTRIES_MAX, name);
    entries[count++] = (struct entry){name, handle};
    pthread_mutex_unlock(&lock);
}

void leaks_untrack(uintptr_t handle)
{
    pthread_mutex_lock(&lock);
    for (unsigned i = count; i-- > 0;) {
        if (entries[i].handle == handle) {
            entries[i] = entries[--count];
            break;
        }
    }
    pthread_mutex_unlock(&lock);
}

void leaks_expect_none(void)
{
    /* A thread that looks up a name may outlive its context for a moment. */
    for (int waited = 0; count && waited < WAIT_LIMIT_MS; waited += 10)
        sleep_ms(10);
    if (count)
        FAIL("%u resources have leaked, the first from %s", (unsigned)count, entries[0].name);
}
