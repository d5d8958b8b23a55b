/*
 * Room for a path that is not on the stack. The fabric replaces calls such as open(), which a
 * program may make on a small thread or signal stack. No lock, no system call and no malloc().
 */
#ifndef FABRIC_BASE_SCRATCH_H
#define FABRIC_BASE_SCRATCH_H

#include <limits.h>

/* Declares `char *name`: PATH_MAX bytes until the block ends. The stack is the last resort. */
#define SCRATCH_PATH(name)                                                           \
    char *name##_taken __attribute__((cleanup(scratch_give_back))) = scratch_take(); \
    char *const name = name##_taken ? name##_taken : __builtin_alloca(PATH_MAX)

char *scratch_take(void);
void scratch_give_back(char *const *taken);

#endif
