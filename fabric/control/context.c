#include "control/context.h"

#include "control/region.h"
#include "engine/qp_state.h"
#include "queues/events.h"

enum {
    MAX_FLAPS_REPORTED = 64
};

void context_start(struct context *context)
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
        if (qp->object.context == context && !qp->reference) /* XRC QPs may be shared. */
            qp_break(qp, 0);
    OBJECTS_EACH (struct mr, mr, KIND_MR)
        if (mr->object.context == context)
            mr_revoke(mr, false);
}

void contexts_review_faults(void)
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
