/*
 * Look up the functions that ours replace at load, because dlsym() is not safe in a signal handler
 * and erases the program's dlerror(). Only calls from earlier constructors look up on demand.
 */
#include "host/host.h"

extern struct real_function __start_real_functions[] __attribute__((visibility("hidden")));
extern struct real_function __stop_real_functions[] __attribute__((visibility("hidden")));

void *real_look_up(struct real_function *function)
{
    void *address = dlsym(RTLD_NEXT, function->name);
    function->address = address;
    return address;
}

__attribute__((constructor)) static void look_up_all(void)
{
    for (struct real_function *at = __start_real_functions; at < __stop_real_functions; at++)
        if (!at->address && !real_look_up(at))
            dlerror(); /* An older libc lacks it, which is not the program's error. */
}
