/*
 * Stand-ins for the calls that the library makes, put in place by the linker's --wrap.
 * CMakeLists.txt finds their names by the lines that start with one of these macros.
 */
#ifndef FAILURE_WRAPS_H
#define FAILURE_WRAPS_H

#include "harness/check.h"
#include "ledger.h"
#include "strikes.h"

#include <errno.h>

/* Begins the definition of a stand-in, which may call __real_NAME(). */
#define WRAP(name, type, parameters) \
    type __real_##name parameters;   \
    type __wrap_##name parameters;   \
    type __wrap_##name parameters

/* A call that fails by returning @failure with errno @err, and otherwise gives something to hold.
 */
#define MAKES(name, type, failure, err, parameters, arguments)                 \
    WRAP(name, type, parameters)                                               \
    {                                                                          \
        type made = strikes(#name, err) ? (failure) : __real_##name arguments; \
        if (made != (failure))                                                 \
            ledger_add(#name, (uintptr_t)made);                                \
        return made;                                                           \
    }

/* A call that can fail in the same way, and gives nothing to hold. */
#define MAY_FAIL(name, failure, err, parameters, arguments)               \
    WRAP(name, int, parameters)                                           \
    {                                                                     \
        return strikes(#name, err) ? (failure) : __real_##name arguments; \
    }

/* A call that gives one thing back. It must succeed: the library has no way to try again. */
#define DESTROYS(name, type)               \
    WRAP(name, int, (type held))           \
    {                                      \
        ledger_remove((uintptr_t)held);    \
        if (__real_##name(held))           \
            FAIL("%s was refused", #name); \
        return 0;                          \
    }

/* The same for one that returns nothing. */
#define FREES(name, type)               \
    WRAP(name, void, (type held))       \
    {                                   \
        ledger_remove((uintptr_t)held); \
        __real_##name(held);            \
    }

/* Have the card refuse the next message on a connected queue pair, which breaks its link. */
void break_next_send(void);

#endif
