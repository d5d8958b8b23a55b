/* Helpers for the functions that replace libc's, so that a program sees its virtual host. */
#ifndef FABRIC_HOST_HOST_H
#define FABRIC_HOST_HOST_H

#include "model/fabric.h"

#include <dlfcn.h>
#include <errno.h>

/* The linker gathers these in one array, which host.c fills in at load. */
struct real_function {
    _Alignas(16) const char *name;
    void *_Atomic address;
};

void *real_look_up(struct real_function *function);

/* The function that ours replaces: REAL(write)(fd, bytes, size). */
#define REAL(name)                                                                \
    __extension__({                                                               \
        static struct real_function next_                                         \
            __attribute__((used, section("real_functions"))) = {#name, NULL};     \
        void *real_ = atomic_load_explicit(&next_.address, memory_order_relaxed); \
        (__typeof__(&(name)))(real_ ? real_ : real_look_up(&next_));              \
    })

/* This process's host if it is a virtual one; NULL on the default host. */
static inline const struct model_host *host_if_virtual(void)
{
    return model_virtual_host_name() && model_attach() == 0 ? model_my_host() : NULL;
}

/* Turn 0 or an errno value into a system call's result. */
static inline int host_result(int error)
{
    if (!error)
        return 0;
    errno = error;
    return -1;
}

#endif
