#include "model/faults.h"

#include "base/hash.h"
#include "base/thread.h"
#include "model/explain.h"

#include <stdlib.h>

static const struct {
    const char *name;
    int error;
} calls[] = {
#define CALL(name, error) {#name, error},
#include "model/calls.def"
#undef CALL
};

void model_announce(void)
{
    atomic_fetch_add(&model_state->faults.changes, 1);
    futex_wake(&model_state->faults.changes);
}

uint32_t model_port_transitions(const struct model_port *port)
{
    return atomic_load(&model_state->faults.port_transitions[port->index]);
}

bool model_port_is_up(const struct model_port *port)
{
    return model_port_transitions(port) % 2 == port->starts_down;
}

uint32_t model_gid_moves(const struct model_port *port)
{
    return atomic_load(&model_state->faults.gid_moves[port->index]);
}

/* A move rotates the table, so one counter describes it and no reader sees a partial move. */
const struct model_gid *model_port_gid(const struct model_port *port, unsigned index)
{
    if (index >= port->gids.count)
        return NULL;
    if (index >= port->fixed_gids) {
        unsigned ring = port->gids.count - port->fixed_gids;
        unsigned shift = (uint64_t)model_gid_moves(port) * port->gid_stride % ring;
        index = port->fixed_gids + (index - port->fixed_gids + ring - shift) % ring;
    }
    const struct model_gid *entry = &model_topology()->gids[port->gids.first + index];
    return entry->valid ? entry : NULL;
}

uint32_t model_device_transitions(const struct model_device *device)
{
    return atomic_load(&model_state->faults.device_transitions[device->index]);
}

bool model_device_is_removed(const struct model_device *device)
{
    return model_device_transitions(device) % 2;
}

bool model_host_is_off(unsigned host)
{
    return atomic_load(&model_state->faults.powered_off[host]);
}

bool model_hosts_are_partitioned(unsigned host, unsigned other)
{
    unsigned lower = host < other ? host : other, higher = host < other ? other : host;
    return atomic_load(&model_state->faults.partitions[lower][higher / 64]) >> higher % 64 & 1;
}

uint64_t model_random_stream(uint64_t key)
{
    const char *rank = getenv("VERBENA_RANK");
    uint64_t stream = hash_mix(atomic_load(&model_state->seed));
    stream = hash_mix(stream + model_my_host()->index);
    stream = hash_mix(stream + (rank ? strtoull(rank, NULL, 10) : 0));
    return hash_mix(stream + key);
}

uint64_t model_random(uint64_t *stream)
{
    return hash_mix(*stream += UINT64_C(0x9e3779b97f4a7c15));
}

bool model_draw_fault(enum model_wire_fault fault, uint64_t *stream)
{
    uint32_t chance = atomic_load(&model_state->faults.parts_per_billion[fault]);
    return chance && model_random(stream) % MODEL_BILLION < chance;
}

bool model_wire_loses_all(void)
{
    return atomic_load(&model_state->faults.parts_per_billion[MODEL_LOSS]) == MODEL_BILLION;
}

const char *model_call_name(enum model_call call)
{
    return calls[call].name;
}

static bool count_down_to_zero(_Atomic uint32_t *counter)
{
    uint32_t left = atomic_load(counter);
    while (left && !atomic_compare_exchange_weak(counter, &left, left - 1))
        continue;
    return left == 1;
}

int model_count_call(enum model_call call)
{
    _Atomic uint32_t *counters = model_state->faults.calls_until_failure;
    bool by_name = count_down_to_zero(&counters[call]);
    bool as_any = count_down_to_zero(&counters[MODEL_CALL_COUNT]);
    if (!by_name && !as_any)
        return 0;
    return model_refuse(calls[call].error, "%s: failed on purpose, by fail-call", calls[call].name);
}
