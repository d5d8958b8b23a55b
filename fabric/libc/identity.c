/* A virtual host's own name and its memlock limit. */
#include "host/host.h"

#include <stdio.h>
#include <sys/resource.h>
#include <sys/utsname.h>
#include <unistd.h>

int __gethostname_chk(char *name, size_t size, size_t room);

MODEL_EXPORT int gethostname(char *name, size_t size)
{
    const char *mine = model_virtual_host_name();
    if (!mine)
        return REAL(gethostname)(name, size);
    return host_result((size_t)snprintf(name, size, "%s", mine) < size ? 0 : ENAMETOOLONG);
}

MODEL_EXPORT int __gethostname_chk(char *name, size_t size, size_t room)
{
    return size <= room ? gethostname(name, size) : REAL(__gethostname_chk)(name, size, room);
}

MODEL_EXPORT int uname(struct utsname *names)
{
    int result = REAL(uname)(names);
    if (result == 0 && model_virtual_host_name())
        snprintf(names->nodename, sizeof names->nodename, "%s", model_virtual_host_name());
    return result;
}

/* `verbena run` sets the real limit too, but cannot raise it. */
static bool has_memlock(__rlimit_resource_t resource, uint64_t *bytes)
{
    const struct model_host *host = resource == RLIMIT_MEMLOCK ? host_if_virtual() : NULL;
    *bytes = host ? host->memlock_bytes : MODEL_NO_MEMLOCK;
    return *bytes != MODEL_NO_MEMLOCK;
}

/* Use prlimit(): sanitizers call this as they start, when dlsym() is not safe. */
MODEL_EXPORT int getrlimit(__rlimit_resource_t resource, struct rlimit *limit)
{
    uint64_t bytes;
    if (!has_memlock(resource, &bytes))
        return prlimit(0, resource, NULL, limit);
    *limit = (struct rlimit){bytes, bytes};
    return 0;
}

MODEL_EXPORT int getrlimit64(__rlimit_resource_t resource, struct rlimit64 *limit)
{
    uint64_t bytes;
    if (!has_memlock(resource, &bytes))
        return prlimit64(0, resource, NULL, limit);
    *limit = (struct rlimit64){bytes, bytes};
    return 0;
}
