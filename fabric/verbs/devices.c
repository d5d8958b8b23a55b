/* Listing, opening and closing devices, and their asynchronous events. */
#include "control/context.h"
#include "control/service_thread.h"
#include "engine/qp_state.h"
#include "engine/requester.h"
#include "engine/slow_motion.h"
#include "engine/wire.h"
#include "model/explain.h"
#include "model/wire.h"
#include "queues/events.h"
#include "strict/strict.h"
#include "verbs/entry.h"
#include "verbs/ops.h"

#include <endian.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <unistd.h>

enum {
    COMPLETION_VECTORS = 4
};

struct device {
    struct ibv_device ibv;
    char private_to_stock[256]; /* libmlx5 and libefa look here, and must find zeros */
    const struct model_device *model;
};

/* This host's devices. They are never freed, so a program may keep any pointer to one. */
static struct device *_Atomic devices;

static int describe_devices(const struct model_host *host)
{
    struct device *all = calloc(host->devices.count + 1, sizeof(*all));
    if (!all)
        return ENOMEM;
    MODEL_EACH (model, model_topology()->devices, host->devices) {
        unsigned number = model_device_number(model);
        struct ibv_device *ibv = &all[number].ibv;
        all[number].model = model;
        ibv->node_type = model->is_iwarp ? IBV_NODE_RNIC : IBV_NODE_CA;
        ibv->transport_type = model->is_iwarp ? IBV_TRANSPORT_IWARP : IBV_TRANSPORT_IB;
        snprintf(ibv->name, sizeof(ibv->name), "%s", model->name);
        snprintf(ibv->dev_name, sizeof(ibv->dev_name), "uverbs%u", number);
        snprintf(ibv->dev_path, sizeof(ibv->dev_path), "/sys/class/infiniband_verbs/uverbs%u",
                 number);
        snprintf(ibv->ibdev_path, sizeof(ibv->ibdev_path), "/sys/class/infiniband/%s", model->name);
    }
    devices = all; /* Publish it only when complete, since another thread may fork. */
    return 0;
}

MODEL_EXPORT struct ibv_device **ibv_get_device_list(int *count)
{
    if (count)
        *count = 0;
    int error = model_attach();
    if (error || (error = model_call_fails(MODEL_CALL_ibv_get_device_list))) {
        errno = error;
        return NULL;
    }
    const struct model_host *host = model_my_host();
    control_lock();
    struct ibv_device **list = calloc(host->devices.count + 1, sizeof(*list));
    if (!list || (!devices && describe_devices(host)))
        return verb_leave_with(list, ENOMEM);
    int listed = 0;
    for (uint32_t i = 0; i < host->devices.count; i++)
        if (!model_device_is_removed(devices[i].model))
            list[listed++] = &devices[i].ibv;
    if (count)
        *count = listed;
    return verb_leave_with(list, 0);
}

MODEL_EXPORT void ibv_free_device_list(struct ibv_device **list)
{
    free(list);
}

MODEL_EXPORT const char *ibv_get_device_name(struct ibv_device *device)
{
    return device->name;
}

MODEL_EXPORT __be64 ibv_get_device_guid(struct ibv_device *device)
{
    return htobe64(((struct device *)device)->model->node_guid);
}

MODEL_EXPORT int ibv_get_device_index(struct ibv_device *device)
{
    return model_device_number(((struct device *)device)->model);
}

static const struct verbs_context operations = {
    .query_port = op_query_port,
    .query_device_ex = op_query_device_ex,
    .create_cq_ex = op_create_cq_ex,
    .create_srq_ex = op_create_srq_ex,
    .get_srq_num = op_get_srq_num,
    .create_qp_ex = op_create_qp_ex,
    .open_qp = op_open_qp,
    .open_xrcd = op_open_xrcd,
    .close_xrcd = op_close_xrcd,
    .sz = sizeof(operations),
    .context = {.ops = {.alloc_mw = op_alloc_mw,
                        .bind_mw = op_bind_mw,
                        .dealloc_mw = op_dealloc_mw,
                        .poll_cq = cq_poll,
                        .req_notify_cq = cq_arm,
                        .post_srq_recv = op_post_srq_recv,
                        .post_send = requester_post,
                        .post_recv = qp_post_recv},
                .num_comp_vectors = COMPLETION_VECTORS,
                .mutex = PTHREAD_MUTEX_INITIALIZER,
                .abi_compat = __VERBS_ABI_IS_EXTENDED},
};

static void choose_schedule(void)
{
    if (model_is_strict())
        strict_start();
    else if (model_slow_motion())
        schedule = &slow_motion_schedule;
}

static int open_context(struct context *context, struct device *device)
{
    int error = model_call_fails(MODEL_CALL_ibv_open_device);
    if (error || (error = service_start()))
        return error;
    context->device = device->model;
    context->transitions = model_device_transitions(device->model);
    if (model_device_is_removed(device->model))
        return model_refuse(ENODEV, "ibv_open_device: %s has been removed", device->ibv.name);
    context->verbs = operations;
    if (!schedule)
        choose_schedule();
    if (schedule) {
        context->verbs.context.ops.poll_cq = requester_poll_cq;
        context->verbs.context.ops.req_notify_cq = requester_arm_cq;
    } else if (model_has_wire()) {
        context->verbs.context.ops.poll_cq = wire_poll_cq;
        context->verbs.context.ops.req_notify_cq = wire_arm_cq;
    }
    context->verbs.context.device = &device->ibv;
    context->verbs.context.async_fd = eventfd(0, EFD_SEMAPHORE | EFD_CLOEXEC);
    if (context->verbs.context.async_fd < 0)
        return model_refuse(errno, "ibv_open_device: no descriptor for asynchronous events");
    /* Commands need no descriptor, but programs expect a valid one. */
    context->verbs.context.cmd_fd = context->verbs.context.async_fd;
    context_start(context);
    object_add(&context->object, KIND_CONTEXT, context);
    return 0;
}

MODEL_EXPORT struct ibv_context *ibv_open_device(struct ibv_device *device)
{
    struct context *context = calloc(1, sizeof(*context));
    if (!context)
        return NULL;
    control_lock();
    context = verb_leave_with(context, open_context(context, (struct device *)device));
    return context ? &context->verbs.context : NULL;
}

MODEL_EXPORT int ibv_close_device(struct ibv_context *ibv)
{
    struct context *context = context_of(ibv);
    int result;
    if (!verb_enter_to_destroy("ibv_close_device", &context->object, &result))
        return result;
    /* Leaked objects stop working, but still point to the context, which then cannot be freed. */
    bool is_needed = objects_explain_leaks("ibv_close_device", context);
    context_stop(context);
    quota_close(context);
    events_withdraw(&context->object);
    object_remove(&context->object);
    close(ibv->async_fd);
    ibv->cmd_fd = ibv->async_fd = -1;
    if (!is_needed)
        free(context);
    return verb_leave(0);
}

MODEL_EXPORT int ibv_get_async_event(struct ibv_context *context, struct ibv_async_event *event)
{
    if (object_is_inherited(&context_of(context)->object))
        return refuse_inherited("ibv_get_async_event") ? -1 : 0;
    return event_take(context_of(context), event);
}

MODEL_EXPORT void ibv_ack_async_event(struct ibv_async_event *event)
{
    struct ibv_cq *cq = event->element.cq;
    struct ibv_qp *qp = event->element.qp;
    struct ibv_srq *srq = event->element.srq;
    switch (event->event_type) {
    case IBV_EVENT_CQ_ERR:
        acknowledge(&cq->mutex, &cq->cond, &cq->async_events_completed, 1);
        break;
    case IBV_EVENT_SRQ_LIMIT_REACHED:
        acknowledge(&srq->mutex, &srq->cond, &srq->events_completed, 1);
        break;
    case IBV_EVENT_QP_FATAL:
    case IBV_EVENT_QP_REQ_ERR:
    case IBV_EVENT_QP_ACCESS_ERR:
    case IBV_EVENT_COMM_EST:
    case IBV_EVENT_SQ_DRAINED:
    case IBV_EVENT_QP_LAST_WQE_REACHED:
        acknowledge(&qp->mutex, &qp->cond, &qp->events_completed, 1);
        break;
    default:
        break;
    }
}
