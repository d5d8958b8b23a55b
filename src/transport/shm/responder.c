#include "transport/shm/responder.h"

#include "base/copy.h"
#include "transport/shm/direct.h"
#include "transport/shm/doorbell.h"
#include "transport/shm/fill.h"
#include "transport/shm/window.h"

#include <sched.h>

/* A writer that is not done by then is not running, and will start again at its check. */
#define WRITER_WAIT_NS (100 * VBI_MS)

static void grant(struct vbi_shm_link *link, const struct vbi_key_entry *entry,
                  struct vbi_shm_cell *cell)
{
    unsigned access = entry->access;
    if (vbi_key_find_on_card(&link->iface->domain->keys, entry->base, entry->len))
        access &= ~VBI_ACCESS_ATOMIC;
    bool is_in_arena = entry->arena_offset >= 0;
    cell->grant = (struct vbi_shm_grant){
        .extent = {entry->arena_offset, (uintptr_t)entry->base, is_in_arena ? entry->len : 0},
        .address = (uintptr_t)entry->base,
        .len = entry->len,
        .epoch = link->epoch,
        .access = is_in_arena ? access : access & VBI_ACCESS_READ};
    vbi_append_once(&link->iface->granted, &link->granted_node);
}

static enum vbi_failure answer(struct vbi_shm_link *link, struct vbi_shm_cell *cell, uint8_t *bytes)
{
    struct vbi_key_table *keys = &link->iface->domain->keys;
    struct vbi_shm_question asked;
    VBI_SHM_SNAPSHOT(asked, cell->question);
    unsigned access = vbi_shm_access_for(asked.opcode);
    cell->grant.access = 0;
    if (asked.len > VBI_SHM_CELL_BYTES)
        return VBI_ACCESS_REFUSED;
    if (!asked.secret && access == VBI_ACCESS_READ) {
        if (!vbi_shm_window_holds(link, asked.rkey, asked.address, asked.len))
            return VBI_ACCESS_REFUSED;
        vbi_shm_fill(&link->answer_fills, bytes, (const void *)(uintptr_t)asked.address, asked.len);
        return VBI_WORKING;
    }
    if (access == VBI_ACCESS_ATOMIC) {
        struct vbi_request request = {.opcode = asked.opcode,
                                      .secret = asked.secret,
                                      .address = asked.address,
                                      .operand = asked.operand,
                                      .desired = asked.desired};
        uint64_t old = 0;
        enum vbi_failure failure = vbi_key_atomic(keys, &request, &old);
        if (failure)
            return failure;
        cell->old = old;
    }
    const struct vbi_key_entry *entry =
        vbi_key_enter(keys, asked.secret, asked.address, asked.len, access);
    if (!entry)
        return access == VBI_ACCESS_ATOMIC ? VBI_WORKING : VBI_ACCESS_REFUSED;
    if (access == VBI_ACCESS_WRITE)
        vbi_copy_once((void *)(uintptr_t)asked.address, bytes, asked.len);
    else if (access == VBI_ACCESS_READ)
        vbi_shm_fill(&link->answer_fills, bytes, (const void *)(uintptr_t)asked.address, asked.len);
    grant(link, entry, cell);
    vbi_key_leave(keys);
    return VBI_WORKING;
}

/* As on a card, nothing is done after a refusal, or once the requester has given the link up. */
int vbi_shm_respond_to(struct vbi_shm_link *link)
{
    int count = 0;
    for (; count < VBI_SHM_CELLS && link->is_served; count++) {
        unsigned index = link->served % VBI_SHM_CELLS;
        struct vbi_shm_cell *cell = &link->own->cells[index];
        if (VBI_SHM_LOAD(cell->asked) != link->served + 1 ||
            VBI_SHM_LOAD(link->peer->state) & VBI_SHM_STOPPED)
            break;
        vbi_shm_note_acquire();
        enum vbi_failure failure = answer(link, cell, link->own->cell_bytes[index]);
        link->is_served = !failure;
        cell->failure = failure;
        uint32_t answered = link->served + 1;
        if (!failure)
            VBI_SHM_STORE(link->served, answered);
        VBI_SHM_STORE(cell->answered, answered);
    }
    if (count)
        vbi_shm_notify(link);
    return count;
}

int vbi_shm_respond(struct vbi_shm_iface *iface)
{
    return vbi_shm_answer_bell(iface, VBI_SHM_REQUESTS, vbi_shm_respond_to);
}

void vbi_shm_begin_access(struct vbi_shm_link *link)
{
    if (link->has_ended)
        return;
    link->is_served = true;
    vbi_shm_ringer_add(link, VBI_SHM_REQUESTS);
}

static void end_grants(struct vbi_shm_link *link)
{
    atomic_store(&link->own->epoch, ++link->epoch);
    vbi_shm_fence(memory_order_seq_cst);
}

static void await_writer(const struct vbi_shm_link *link, int64_t deadline)
{
    while (link->peer->is_writing && !vbi_shm_peer_has_died(link) && vbi_now() < deadline)
        sched_yield();
}

void vbi_shm_end_access(struct vbi_shm_link *link)
{
    link->is_served = false;
    link->has_ended = true;
    vbi_shm_ringer_remove(link, VBI_SHM_REQUESTS);
    if (!vbi_listed(&link->granted_node))
        return;
    vbi_unlist(&link->granted_node);
    end_grants(link);
    await_writer(link, vbi_now() + WRITER_WAIT_NS);
}

void vbi_shm_withdraw(struct vbi_key_watch *watch, bool waits)
{
    struct vbi_shm_iface *iface = VBI_OWNER(watch, struct vbi_shm_iface, watch);
    vbi_shm_lock(iface);
    VBI_EACH (link, &iface->granted, struct vbi_shm_link, granted_node)
        end_grants(link);
    int64_t deadline = vbi_now() + WRITER_WAIT_NS;
    VBI_EACH (link, &iface->granted, struct vbi_shm_link, granted_node) {
        if (waits)
            await_writer(link, deadline);
    }
    vbi_shm_unlock(iface);
}
