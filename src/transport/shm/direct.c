#include "transport/shm/direct.h"

#include "base/copy.h"
#include "transport/shm/guard.h"
#include "transport/shm/peer_memory.h"

enum {
    GRANTS_MAX = 4096,
    GET_STEP_BYTES = 512 * 1024,
};

void vbi_shm_keep_grant(struct vbi_shm_link *link, uint64_t secret,
                        const struct vbi_shm_grant *grant)
{
    struct vbi_shm_grant *kept = vbi_map_get(&link->grants, secret);
    if (!kept && link->grants.count >= GRANTS_MAX)
        vbi_shm_forget_grants(link);
    if (!kept && (kept = malloc(sizeof *kept)) && vbi_map_put(&link->grants, secret, kept) < 0) {
        free(kept);
        return;
    }
    if (kept)
        VBI_SHM_SNAPSHOT(*kept, *grant);
}

void vbi_shm_forget_grants(struct vbi_shm_link *link)
{
    for (size_t i = 0; i < link->grants.capacity; i++)
        if (link->grants.slots[i].key)
            free(link->grants.slots[i].value);
    vbi_map_free(&link->grants);
}

/* The grant by which @request can be done, or NULL. *@mapped is NULL if it must be read. */
static const struct vbi_shm_grant *find_way(struct vbi_shm_link *link,
                                            const struct vbi_request *request, uint8_t **mapped)
{
    const struct vbi_shm_grant *grant = vbi_map_get(&link->grants, request->secret);
    uint64_t len = request->pieces[0].len;
    bool reads = request->opcode == VBI_READ;
    if (!grant || grant->epoch != VBI_SHM_LOAD(link->peer->epoch) ||
        !(grant->access & vbi_shm_access_for(request->opcode)) || len > grant->len ||
        request->address - grant->address > grant->len - len || !(reads || vbi_shm_can_guard()))
        return NULL;
    *mapped = vbi_shm_map(link, &grant->extent, request->address, len);
    return *mapped || (reads && !link->memory.read_error) ? grant : NULL;
}

bool vbi_shm_is_direct(struct vbi_shm_link *link, const struct vbi_request *request)
{
    return find_way(link, request, &(uint8_t *){NULL});
}

/*
 * It is enough to find afterwards that the grant has lasted. But reading a mapped region that has
 * been freed allocates its pages again, so the steps are short.
 */
static bool get(struct vbi_shm_link *link, const struct vbi_request *request, uint64_t offset,
                const uint8_t *mapped, uint32_t epoch)
{
    const struct vbi_piece *piece = request->pieces;
    for (size_t step; offset < piece->len; offset += step) {
        step = VBI_MIN(piece->len - offset, GET_STEP_BYTES);
        if (mapped)
            vbi_copy(piece->bytes + offset, mapped + offset, step);
        else if (!vbi_shm_read_peer(link, piece->bytes + offset, request->address + offset, step))
            return false;
        vbi_shm_fence(memory_order_acquire);
        if (VBI_SHM_LOAD(link->peer->epoch) != epoch)
            return false;
    }
    return true;
}

static bool change(const struct vbi_request *request, uint64_t offset, uint8_t *mapped,
                   struct vbi_shm_guard guard)
{
    const struct vbi_piece *piece = request->pieces;
    if (request->opcode == VBI_WRITE)
        return vbi_shm_guarded_copy(guard, mapped + offset, piece->bytes + offset,
                                    piece->len - offset);
    uint64_t old;
    if ((uintptr_t)mapped % sizeof old || !vbi_shm_guarded_atomic(guard, mapped, request, &old))
        return false;
    memcpy(piece->bytes, &old, sizeof old);
    return true;
}

bool vbi_shm_do_directly(struct vbi_shm_link *link, const struct vbi_request *request,
                         uint64_t offset)
{
    uint8_t *mapped = NULL;
    const struct vbi_shm_grant *grant = find_way(link, request, &mapped);
    if (!grant)
        return false;
    if (request->opcode == VBI_READ)
        return get(link, request, offset, mapped, grant->epoch);
    vbi_shm_note_release();
    /* A full fence: the owner sees this, or we see its new epoch. */
    atomic_store(&link->own->is_writing, true);
    bool is_done =
        change(request, offset, mapped, (struct vbi_shm_guard){&link->peer->epoch, grant->epoch});
    VBI_SHM_STORE(link->own->is_writing, false);
    vbi_shm_note_acquire();
    return is_done;
}
