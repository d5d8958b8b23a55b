#include "base/scratch.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

#if __has_include(<valgrind/valgrind.h>)
#include <valgrind/valgrind.h>
#else
#define RUNNING_ON_VALGRIND 0
#endif

enum {
    SLOTS = 128 /* a path lookup uses about four, and writing a view about ten */
};

void __tsan_init(void) __attribute__((weak, visibility("default")));

static char slots[SLOTS][PATH_MAX];
static _Atomic bool is_taken[SLOTS];

char *scratch_take(void)
{
    /* A race detector would not see a slot pass from one thread to the next. */
    if (__tsan_init || RUNNING_ON_VALGRIND)
        return NULL;
    for (unsigned i = 0; i < SLOTS; i++)
        if (!atomic_load_explicit(&is_taken[i], memory_order_relaxed) &&
            !atomic_exchange_explicit(&is_taken[i], true, memory_order_acquire))
            return slots[i];
    return NULL;
}

void scratch_give_back(char *const *taken)
{
    if (*taken)
        atomic_store_explicit(&is_taken[(*taken - (char *)slots) / PATH_MAX], false,
                              memory_order_release);
}
