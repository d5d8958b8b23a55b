#include "model/joins.h"

#include "base/hash.h"
#include "model/files.h"
#include "model/process.h"

/* An entry is one word: the process in the high half, a hash of port and group in the low. */
static uint32_t key_of(const struct model_port *port, const union ibv_gid *group)
{
    return (uint32_t)hash_bytes(port->index, group->raw, sizeof group->raw);
}

uint16_t model_group_lid(const union ibv_gid *group)
{
    return 0xc000 + hash_bytes(0, group->raw, sizeof group->raw) % 0x3fff;
}

int model_group_join(const struct model_port *port, const union ibv_gid *group)
{
    uint64_t mine = (uint64_t)model_self << 32 | key_of(port, group);
    for (uint32_t join_index = 0; join_index < MODEL_MAX_JOINS; join_index++) {
        _Atomic uint64_t *entry = &model_state->joins[join_index];
        uint32_t count = join_index;
        if (atomic_load(&model_state->join_count) == join_index) {
            if (model_reserve(entry, sizeof *entry))
                return -1;
            atomic_compare_exchange_strong(&model_state->join_count, &count, join_index + 1);
        }
        uint64_t found = atomic_load(entry);
        if (!model_alive(found >> 32) && atomic_compare_exchange_strong(entry, &found, mine))
            return join_index;
    }
    return -1;
}

void model_group_leave(int join_index)
{
    atomic_store(&model_state->joins[join_index], 0);
}

bool model_group_is_joined(const struct model_port *port, const union ibv_gid *group)
{
    uint32_t key = key_of(port, group);
    for (uint32_t i = 0, count = atomic_load(&model_state->join_count); i < count; i++) {
        uint64_t entry = atomic_load(&model_state->joins[i]);
        if ((uint32_t)entry == key && model_alive(entry >> 32))
            return true;
    }
    return false;
}
