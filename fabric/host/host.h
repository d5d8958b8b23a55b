/*
 * host/ replaces the libc calls through which a program sees its machine. Each replacement passes
 * straight through when the matter is none of the fabric's.
 */
#ifndef FABRIC_HOST_HOST_H
#define FABRIC_HOST_HOST_H

#include "model/fabric.h"

#include <dlfcn.h>
#include <errno.h>

/* The function that ours replaces: REAL(write)(fd, bytes, size). */
#define REAL(name)                                                        \
    __extension__({                                                       \
        static void *_Atomic next_;                                       \
        void *real_ = atomic_load_explicit(&next_, memory_order_relaxed); \
        if (!real_)                                                       \
            next_ = real_ = dlsym(RTLD_NEXT, #name);                      \
        (__typeof__(&(name)))real_;                                       \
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
