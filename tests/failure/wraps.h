/*
 * Wrappers for the calls that the library makes, put in place by the linker's --wrap.
 * CMakeLists.txt finds their names by the lines that start with one of these macros.
 */
#ifndef FAILURE_WRAPS_H
#define FAILURE_WRAPS_H

#include "harness/check.h"
#include "injection.h"
#include "leaks.h"

#include <errno.h>

/* Begins the definition of a wrapper, which may call __real_NAME(). */
#define WRAP(name, type, parameters) \
    type __real_##name parameters;   \
    type __wrap_##name parameters;   \
    type __wrap_##name parameters

/* A call that fails by returning @failure with errno @err, or else returns a resource.
 */
#define MAKES(name, type, failure, err, parameters, arguments)                     \
    WRAP(name, type, parameters)                                                   \
    {                                                                              \
        type made = should_fail(#name, err) ? (failure) : __real_##name arguments; \
        if (made != (failure))                                                     \
            leaks_track(#name, (uintptr_t)made);                                   \
        return made;                                                               \
    }

/* A call that can fail in the same way, and returns no resource. */
#define MAY_FAIL(name, failure, err, parameters, arguments)                   \
    WRAP(name, int, parameters)                                               \
    {                                                                         \
        return should_fail(#name, err) ? (failure) : __real_##name arguments; \
    }

/* A call that releases a resource. It must succeed: the library has no way to try again. */
#define DESTROYS(name, type)               \
    WRAP(name, int, (type held))           \
    {                                      \
        leaks_untrack((uintptr_t)held);    \
        if (__real_##name(held))           \
            FAIL("%s was refused", #name); \
        return 0;                          \
    }

/* The same for one that returns nothing. */
#define FREES(name, type)               \
    WRAP(name, void, (type held))       \
    {                                   \
        leaks_untrack((uintptr_t)held); \
        __real_##name(held);            \
    }

/* Have the card refuse the next message on a connected queue pair, which breaks its link. */
void break_next_send(void);

#endif
