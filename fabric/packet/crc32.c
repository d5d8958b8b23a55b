#include "packet/crc32.h"

#include "base/base.h"
#include "model/explain.h"

#include <dlfcn.h>
#include <errno.h>
#include <isa-l/crc.h>
#include <pthread.h>

#define LIBRARY "libisal.so.2"

static __typeof__(crc32_gzip_refl) *_Atomic function;

/*
 * A program may load a newer ISA-L of its own, as in a conda environment, and would get this one
 * if it were in the same namespace. A new namespace needs static TLS, which the program may have
 * used up.
 */
static void load(void)
{
    int saved = errno;
    void *library = dlmopen(LM_ID_NEWLM, LIBRARY, RTLD_NOW);
    if (!library)
        library = dlopen(LIBRARY, RTLD_NOW);
    function = library ? dlsym(library, "crc32_gzip_refl") : NULL;
    if (!function)
        model_complain("packets need ISA-L for their checksums; install it (Debian: libisal2): %s",
                       dlerror());
    errno = saved;
}

bool crc32_load(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    return function;
}

uint32_t crc32_add(uint32_t crc, const void *bytes, size_t size)
{
    return LIKELY(function) || crc32_load() ? function(crc, bytes, size) : 0;
}
