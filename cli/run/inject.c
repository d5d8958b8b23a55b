/* Putting faults into the shared state, and reading them back. */
#include "run/spec.h"

#include "model/faults.h"

#include <stdarg.h>
#include <stdio.h>
#include <sys/param.h>

/* A state is stored as a count of transitions. Increment the count if its parity is not @odd. */
static void make_parity(_Atomic uint32_t *transitions, bool odd)
{
    uint32_t count = atomic_load(transitions);
    while (count % 2 != odd && !atomic_compare_exchange_weak(transitions, &count, count + 1))
        continue;
}

static void clear(struct model_faults *faults, const struct model_topology *topology)
{
    faults->active = 0;
    for (unsigned i = 0; i < MODEL_WIRE_FAULT_COUNT; i++)
        faults->parts_per_billion[i] = 0;
    for (unsigned i = 0; i <= MODEL_CALL_COUNT; i++)
        faults->calls_until_failure[i] = 0;
    for (unsigned i = 0; i < topology->port_count; i++)
        make_parity(&faults->port_transitions[i], false);
    for (unsigned i = 0; i < topology->device_count; i++)
        make_parity(&faults->device_transitions[i], false);
    for (unsigned i = 0; i < topology->host_count; i++) {
        faults->powered_off[i] = false;
        for (unsigned word = 0; word < MODEL_MAX_HOSTS / 64; word++)
            faults->partitions[i][word] = 0;
    }
}

void spec_apply(const struct spec *spec)
{
    struct model_faults *faults = &model_state->faults;
    unsigned lower = MIN(spec->target, spec->value), higher = MAX(spec->target, spec->value);
    switch (spec->kind) {
    case SPEC_LOSS:
    case SPEC_DUPLICATE:
    case SPEC_REORDER:
    case SPEC_ACK_LOSS:
        faults->parts_per_billion[spec->kind] = spec->value;
        if (spec->value)
            faults->active |= 1u << spec->kind;
        else
            faults->active &= ~(1u << spec->kind);
        break;
    case SPEC_PORT_DOWN:
    case SPEC_PORT_UP:
        make_parity(&faults->port_transitions[spec->target],
                    model_port_at(spec->target)->starts_down == (spec->kind == SPEC_PORT_UP));
        break;
    case SPEC_GID_MOVE:
        faults->gid_moves[spec->target]++;
        break;
    case SPEC_DEVICE_REMOVE:
        make_parity(&faults->device_transitions[spec->target], true);
        break;
    case SPEC_POWER_OFF:
        faults->powered_off[spec->target] = true;
        break;
    case SPEC_PARTITION:
        faults->partitions[lower][higher / 64] |= UINT64_C(1) << higher % 64;
        break;
    case SPEC_FAIL_CALL:
        faults->calls_until_failure[spec->target] = spec->value;
        faults->active |= MODEL_ANY_CALL_FAULT;
        break;
    case SPEC_CLEAR:
        clear(faults, model_topology());
        break;
    }
    model_announce();
}

struct visitor {
    void (*visit)(const char *text, void *context);
    void *context;
};

__attribute__((format(printf, 3, 4))) static void emit_fault(struct visitor to, enum spec_kind kind,
                                                             const char *format, ...)
{
    char text[256];
    int length = snprintf(text, sizeof text, "%s ", spec_names[kind]);
    va_list args;
    va_start(args, format);
    vsnprintf(text + length, sizeof text - length, format, args);
    va_end(args);
    to.visit(text, to.context);
}

static void emit_host_faults(struct visitor to, const struct model_host *host)
{
    const struct model_topology *topology = model_topology();
    if (model_host_is_off(host->index))
        emit_fault(to, SPEC_POWER_OFF, "%s", host->name);
    for (unsigned other = host->index + 1; other < topology->host_count; other++)
        if (model_hosts_are_partitioned(host->index, other))
            emit_fault(to, SPEC_PARTITION, "%s %s", host->name, topology->hosts[other].name);
    MODEL_EACH (device, topology->devices, host->devices)
        if (model_device_is_removed(device))
            emit_fault(to, SPEC_DEVICE_REMOVE, "%s/%s", host->name, device->name);
    MODEL_EACH (port, topology->ports, host->ports)
        if (model_port_transitions(port) % 2)
            emit_fault(to, port->starts_down ? SPEC_PORT_UP : SPEC_PORT_DOWN, "%s",
                       MODEL_PORT_TEXT(port));
}

void spec_each_active(void (*visit)(const char *text, void *context), void *context)
{
    const struct model_faults *faults = &model_state->faults;
    struct visitor to = {visit, context};
    for (unsigned i = 0; i < model_topology()->host_count; i++)
        emit_host_faults(to, model_host_at(i));
    for (unsigned i = 0; i < MODEL_WIRE_FAULT_COUNT; i++)
        if (faults->parts_per_billion[i])
            emit_fault(to, i, "%.9g", (double)faults->parts_per_billion[i] / MODEL_BILLION);
    for (unsigned i = 0; i <= MODEL_CALL_COUNT; i++) {
        uint32_t left = faults->calls_until_failure[i];
        if (left)
            emit_fault(to, SPEC_FAIL_CALL, "%s %u",
                       i < MODEL_CALL_COUNT ? model_call_name(i) : "any", left);
    }
}
