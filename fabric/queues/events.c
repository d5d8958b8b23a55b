#include "queues/events.h"

#include "base/raw.h"
#include "memory/region.h"
#include "model/faults.h"
#include "queues/qp.h"

#include <stdlib.h>
#include <sys/uio.h>
#include <unistd.h>

enum {
    MAX_FLAPS_REPORTED = 64
};

/* The context's async_fd is an eventfd that counts these. */
struct event {
    struct event *next;
    struct object *object;
    struct ibv_async_event ibv;
};

static struct lock lock;

/* The list is a ring, known by its newest event. */
static void append(struct context *context, struct event *event)
{
    struct event *newest = context->events;
    event->next = newest ? newest->next : event;
    if (newest)
        newest->next = event;
    context->events = event;
}

static struct event *take_oldest(struct event **ring)
{
    struct event *oldest = *ring ? (*ring)->next : NULL;
    if (oldest == *ring)
        *ring = NULL;
    else
        (*ring)->next = oldest->next;
    return oldest;
}

void event_raise(struct object *object, struct ibv_async_event ibv)
{
    struct event *event = malloc(sizeof(*event));
    if (!event)
        return;
    *event = (struct event){.object = object, .ibv = ibv};
    lock_take(&lock);
    append(object->context, event);
    raw_write(object->context->verbs.context.async_fd, &(uint64_t){1}, sizeof(uint64_t));
    lock_release(&lock);
}

int event_take(struct context *context, struct ibv_async_event *ibv)
{
    struct event *event = NULL;
    while (!event) {
        uint64_t one;
        if (read(context->verbs.context.async_fd, &one, sizeof(one)) < 0)
            return -1;
        lock_take(&lock);
        event = take_oldest(&context->events);
        if (event)
            event->object->async_events_taken++;
        lock_release(&lock);
    }
    *ibv = event->ibv;
    free(event);
    return 0;
}

uint32_t events_withdraw(struct object *object)
{
    struct context *context = object->context;
    lock_take(&lock);
    struct event *all = context->events;
    context->events = NULL;
    for (struct event *event; (event = take_oldest(&all));) {
        if (event->object != object) {
            append(context, event);
            continue;
        }
        /* If a reader has the count already, it finds no event and reads again. */
        struct iovec count = {&(uint64_t){0}, sizeof(uint64_t)};
        preadv2(context->verbs.context.async_fd, &count, 1, -1, RWF_NOWAIT);
        free(event);
    }
    uint32_t taken = object->async_events_taken;
    lock_release(&lock);
    return taken;
}

void events_start(struct context *context)
{
    context->events = NULL;
    MODEL_EACH (port, model_topology()->ports, context->device->ports) {
        context->seen[port->number - 1].transitions = model_port_transitions(port);
        context->seen[port->number - 1].gid_moves = model_gid_moves(port);
    }
}

static void raise_for_port(struct context *context, const struct model_port *port,
                           enum ibv_event_type type)
{
    event_raise(&context->object,
                (struct ibv_async_event){.element.port_num = port->number, .event_type = type});
}

static void review_port(struct context *context, const struct model_port *port)
{
    uint32_t transitions = model_port_transitions(port), moves = model_gid_moves(port);
    uint32_t missed = transitions - context->seen[port->number - 1].transitions;
    if (missed > MAX_FLAPS_REPORTED)
        missed = MAX_FLAPS_REPORTED + missed % 2;
    while (missed--) {
        bool is_up = ((transitions - missed) % 2 == 0) != port->starts_down;
        raise_for_port(context, port, is_up ? IBV_EVENT_PORT_ACTIVE : IBV_EVENT_PORT_ERR);
    }
    if (moves != context->seen[port->number - 1].gid_moves)
        raise_for_port(context, port, IBV_EVENT_GID_CHANGE);
    context->seen[port->number - 1].transitions = transitions;
    context->seen[port->number - 1].gid_moves = moves;
}

void context_stop(struct context *context)
{
    context->is_dead = true;
    OBJECTS_EACH (struct qp, qp, KIND_QP)
        if (qp->object.context == context && !qp->hold) /* Others may hold that one. */
            qp_break(qp, 0);
    OBJECTS_EACH (struct mr, mr, KIND_MR)
        if (mr->object.context == context)
            mr_revoke(mr, false);
}

void events_review_faults(void)
{
    OBJECTS_EACH (struct context, context, KIND_CONTEXT) {
        if (context->is_dead)
            continue;
        if (model_device_transitions(context->device) != context->transitions) {
            context_stop(context);
            event_raise(&context->object,
                        (struct ibv_async_event){.event_type = IBV_EVENT_DEVICE_FATAL});
            continue;
        }
        MODEL_EACH (port, model_topology()->ports, context->device->ports)
            review_port(context, port);
    }
}

void events_forget(void)
{
    lock = (struct lock){0};
}
