#include "posts.h"

#include <dlfcn.h>

post_send_call *post_hook;
post_send_call *_Atomic real_post_send;

__attribute__((visibility("default"))) struct ibv_context *
ibv_open_device(struct ibv_device *device)
{
    struct ibv_context *(*open_device)(struct ibv_device *) = dlsym(RTLD_NEXT, "ibv_open_device");
    struct ibv_context *context = open_device(device);
    if (context && post_hook) {
        if (!real_post_send) /* Once, since gcc calls through it with a plain read. */
            real_post_send = context->ops.post_send;
        context->ops.post_send = post_hook;
    }
    return context;
}
