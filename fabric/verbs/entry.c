#include "verbs/entry.h"

#include "control/context.h"
#include "control/service_thread.h"
#include "model/explain.h"
#include "model/faults.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/eventfd.h>
#include <unistd.h>

/* A child may go on creating with its parent's context, as under the kernel. */
static int adopt_context(struct context *context)
{
    int error = service_start();
    if (error)
        return error;
    int async_fd = context->verbs.context.async_fd;
    int fresh = eventfd(0, EFD_SEMAPHORE | (fcntl(async_fd, F_GETFL) & O_NONBLOCK));
    if (fresh < 0)
        return errno;
    dup3(fresh, async_fd, O_CLOEXEC);
    close(fresh);
    context->usage = NULL; /* the parent's */
    context_start(context);
    object_add(&context->object, KIND_CONTEXT, context);
    return 0;
}

int verb_admit(enum model_call call, const char *name, struct ibv_context *ibv)
{
    struct context *context = context_of(ibv);
    int error = model_call_fails(call);
    if (error)
        return errno = error;
    if (model_device_transitions(context->device) != context->transitions)
        return model_refuse(EIO, "%s: %s has been removed; close it", name, context->device->name);
    return 0;
}

int verb_enter(enum model_call call, const char *name, struct ibv_context *ibv)
{
    int error = verb_admit(call, name, ibv);
    if (error)
        return error;
    control_lock();
    if (object_is_inherited(&context_of(ibv)->object))
        error = adopt_context(context_of(ibv));
    return error ? verb_leave(error) : 0;
}

int verb_enter_to_create(enum model_call call, const char *name, struct ibv_context *ibv,
                         enum kind kind)
{
    int error = verb_enter(call, name, ibv);
    if (error)
        return error;
    error = quota_reserve(name, context_of(ibv), kind);
    return error ? verb_leave(error) : 0;
}

int verb_enter_object(enum model_call call, const char *name, struct object *object)
{
    if (object_is_inherited(object))
        return refuse_inherited(name);
    return verb_enter(call, name, &object->context->verbs.context);
}

int verb_leave(int error)
{
    quota_cancel();
    control_unlock();
    if (error)
        errno = error;
    return error;
}

void *verb_leave_with(void *made, int error)
{
    if (error)
        free(made);
    return verb_leave(error) ? NULL : made;
}

int refuse_no_memory(const char *call)
{
    model_explain("%s: out of memory, of room under %s, or of the fabric's records", call,
                  model_directory());
    return errno = ENOMEM;
}

int check_limit(const char *call, const char *name, int64_t value, int64_t lowest, int64_t highest)
{
    if (value >= lowest && value <= highest)
        return 0;
    return model_refuse(EINVAL, "%s: %s is %" PRId64 ", outside %" PRId64 " to %" PRId64, call,
                        name, value, lowest, highest);
}

int check_feature(const char *call, struct ibv_context *context, enum model_feature feature)
{
    const struct model_device *device = context_of(context)->device;
    if (!(device->without & feature))
        return 0;
    static const char *const names[] = {[MODEL_XRC] = "XRC",
                                        [MODEL_SRQ] = "shared receive queues",
                                        [MODEL_MULTICAST] = "multicast",
                                        [MODEL_UD] = "UD queue pairs",
                                        [MODEL_WINDOWS] = "memory windows",
                                        [MODEL_DMABUF] = "dma-buf support"};
    return model_refuse(EOPNOTSUPP, "%s: %s has no %s", call, device->name, names[feature]);
}

int pin_ring(const char *call, struct ibv_context *context, struct object *charged, size_t bytes)
{
    bool is_free = context_of(context)->device->without & MODEL_PINNED_RINGS;
    return is_free ? 0 : object_pin(charged, call, 0, bytes);
}

bool verb_enter_to_destroy(const char *call, struct object *object, int *result)
{
    *result = 0;
    if (object_is_inherited(object))
        return false;
    control_lock();
    if (!object->users)
        return true;
    *result = verb_leave(
        model_refuse(EBUSY, "%s: it is still in use %u times; destroy or detach what uses it first",
                     call, object->users));
    return false;
}

void await_acknowledgements(const char *call, pthread_mutex_t *mutex, pthread_cond_t *cond,
                            const uint32_t *acknowledged, uint32_t taken)
{
    pthread_mutex_lock(mutex);
    if (is_after(taken, *acknowledged))
        model_explain("%s: blocks until %u more of its events are acknowledged, with "
                      "ibv_ack_cq_events or ibv_ack_async_event",
                      call, taken - *acknowledged);
    while (is_after(taken, *acknowledged))
        pthread_cond_wait(cond, mutex);
    pthread_mutex_unlock(mutex);
}

void acknowledge(pthread_mutex_t *mutex, pthread_cond_t *cond, uint32_t *acknowledged,
                 uint32_t count)
{
    pthread_mutex_lock(mutex);
    *acknowledged += count;
    pthread_cond_broadcast(cond);
    pthread_mutex_unlock(mutex);
}
