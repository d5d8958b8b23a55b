/*
 * Buffers for paths that are not on the stack, because a program may call open() and the like on a
 * small thread or signal stack. Taking one needs no lock, system call or malloc().
 */
#ifndef FABRIC_BASE_SCRATCH_H
#define FABRIC_BASE_SCRATCH_H

#include <limits.h>

/* Declare `char *name`, of PATH_MAX bytes until the block ends. Uses the stack if none is free. */
#define SCRATCH_PATH(name)                                                           \
    char *name##_taken __attribute__((cleanup(scratch_give_back))) = scratch_take(); \
    char *const name = name##_taken ? name##_taken : __builtin_alloca(PATH_MAX)

char *scratch_take(void);
void scratch_give_back(char *const *taken);

#endif
