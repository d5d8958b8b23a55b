#include "cm/owners.h"

#include "base/base.h"
#include "base/hash.h"
#include "model/files.h"
#include "model/process.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    PROBES = 64
};

struct slot {
    _Atomic uint64_t claim;       /* the owner in the high half, and the id in the low */
    _Atomic uint64_t request_key; /* written after it */
};

static struct owners {
    _Atomic uint64_t secret;
    struct slot slots[CM_OWNER_SLOTS];
} * _Atomic owners;

uint64_t cm_random(void)
{
    uint64_t value = 0;
    while (syscall(SYS_getrandom, &value, sizeof value, 0) < 0 && errno == EINTR)
        continue;
    return value;
}

int cm_open_owners(void)
{
    if (owners)
        return 0;
    struct owners *none = NULL, *table = model_file_map(0, "cm.owners", sizeof *table, true);
    if (!table)
        return errno;
    int error = model_reserve(table, sizeof *table);
    if (!error)
        cas64(&table->secret, 0, cm_random() | 1);
    if (error || !atomic_compare_exchange_strong(&owners, &none, table))
        munmap(table, sizeof *table);
    return error;
}

static struct slot *slot_at(uint64_t number)
{
    return &owners->slots[number % CM_OWNER_SLOTS];
}

static uint32_t claim(uint64_t key)
{
    uint32_t high_bits = (cm_random() % (UINT32_MAX / CM_OWNER_SLOTS) + 1) * CM_OWNER_SLOTS;
    for (unsigned i = 0; i < PROBES; i++) {
        struct slot *slot = slot_at(key + i);
        uint32_t id = high_bits | (key + i) % CM_OWNER_SLOTS;
        uint64_t found = slot->claim;
        if (model_alive(found >> 32))
            continue;
        if (cas64(&slot->claim, found, (uint64_t)model_self << 32 | id)) {
            slot->request_key = key;
            return id;
        }
    }
    return 0;
}

static uint64_t key_of(struct model_ip requester, uint32_t requester_id)
{
    return hash_mix(hash_bytes(owners->secret, &requester, sizeof requester) ^ requester_id);
}

uint32_t cm_claim_to_request(void)
{
    return claim(cm_random());
}

uint32_t cm_claim_to_answer(struct model_ip requester, uint32_t requester_id)
{
    return claim(key_of(requester, requester_id));
}

void cm_release_claim(uint32_t id)
{
    slot_at(id)->request_key = 0;
    slot_at(id)->claim = 0;
}

uint32_t cm_answering_id(struct model_ip requester, uint32_t requester_id)
{
    uint64_t key = key_of(requester, requester_id);
    for (unsigned i = 0; i < PROBES; i++) {
        uint64_t found = slot_at(key + i)->claim;
        if (slot_at(key + i)->request_key == key && model_alive(found >> 32))
            return found;
    }
    return 0;
}

model_id cm_owner_of(uint32_t id)
{
    uint64_t found = slot_at(id)->claim;
    return (uint32_t)found == id && model_alive(found >> 32) ? found >> 32 : 0;
}
