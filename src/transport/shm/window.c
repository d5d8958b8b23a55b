#include "transport/shm/window.h"

#include "base/copy.h"
#include "transport/region.h"
#include "transport/shm/peer_memory.h"

#include <sched.h>

#define POLLING_NS (50 * VBI_US)

enum {
    WORD_BITS = 64
};

struct window {
    struct vbi_memory_window base;
    struct vbi_shm_link *link;
    unsigned index;
    uint64_t address, len;
};

struct vbi_memory_window *vbi_shm_open_window(struct vbi_link *base)
{
    struct vbi_shm_link *link = vbi_shm_link(base);
    unsigned word = 0;
    while (word < VBI_COUNT(link->open_windows) && !~link->open_windows[word])
        word++;
    struct window *window = word < VBI_COUNT(link->open_windows) ? malloc(sizeof *window) : NULL;
    if (!window)
        return NULL;
    unsigned bit = __builtin_ctzll(~link->open_windows[word]);
    link->windows_opened = link->windows_opened % (UINT32_MAX / VBI_SHM_WINDOWS) + 1;
    *window = (struct window){.link = link, .index = word * WORD_BITS + bit};
    window->base.rkey = link->windows_opened * VBI_SHM_WINDOWS + window->index;
    vbi_shm_lock(link->iface);
    int rc = vbi_map_put(&link->windows, window->base.rkey, window);
    vbi_shm_unlock(link->iface);
    if (rc < 0) {
        free(window);
        return NULL;
    }
    link->open_windows[word] |= (uint64_t)1 << bit;
    link->iface->window_count++;
    return &window->base;
}

void vbi_shm_show_polling(struct vbi_shm_iface *iface)
{
    atomic_store_explicit(&iface->doorbells->polled_on, sched_getcpu(), memory_order_relaxed);
    atomic_store_explicit(&iface->doorbells->polled_at, vbi_now(), memory_order_relaxed);
}

bool vbi_shm_peer_is_polling(const struct vbi_shm_link *link, int64_t now)
{
    return link->doorbells->polled_at > now - POLLING_NS &&
           link->doorbells->polled_on != sched_getcpu();
}

void vbi_shm_bind(const struct vbi_request *request)
{
    struct window *window = VBI_OWNER(request->window, struct window, base);
    struct vbi_shm_link *link = window->link;
    const struct vbi_piece *piece = request->pieces;
    const struct vbi_region *region = vbi_region_of_piece(piece);
    off_t offset = vbi_region_arena_offset(region);
    vbi_shm_lock(link->iface);
    window->address = (uintptr_t)piece->bytes;
    window->len = piece->len;
    vbi_shm_unlock(link->iface);
    struct vbi_shm_window *shared = &link->own->windows[window->index];
    shared->view =
        (struct vbi_shm_view){window->address,
                              window->len,
                              {offset, (uintptr_t)region->base, offset < 0 ? 0 : region->len}};
    VBI_SHM_STORE(shared->rkey, window->base.rkey);
    if (request->flags & VBI_AWAITED)
        vbi_shm_show_polling(link->iface);
}

void vbi_shm_invalidate(const struct vbi_memory_window *base)
{
    const struct window *window = VBI_OWNER(base, struct window, base);
    struct vbi_shm_link *link = window->link;
    vbi_shm_lock(link->iface);
    vbi_map_remove(&link->windows, base->rkey);
    vbi_shm_unlock(link->iface);
    atomic_store(&link->own->windows[window->index].rkey, 0);
    vbi_shm_fence(memory_order_release); /* Who sees the buffer's next contents also sees that. */
}

bool vbi_shm_window_holds(const struct vbi_shm_link *link, uint32_t rkey, uint64_t address,
                          uint64_t len)
{
    const struct window *window = rkey ? vbi_map_get(&link->windows, rkey) : NULL;
    return window && len <= window->len && address - window->address <= window->len - len;
}

void vbi_shm_close_window(struct vbi_memory_window *base, bool is_invalidated)
{
    struct window *window = VBI_OWNER(base, struct window, base);
    if (!is_invalidated)
        vbi_shm_invalidate(base);
    window->link->open_windows[window->index / WORD_BITS] &=
        ~((uint64_t)1 << window->index % WORD_BITS);
    window->link->iface->window_count--;
    free(window);
}

static bool is_open(const struct vbi_shm_link *link, uint32_t rkey)
{
    return rkey && VBI_SHM_LOAD(link->peer->windows[rkey % VBI_SHM_WINDOWS].rkey) == rkey;
}

static bool look_through(const struct vbi_shm_link *link, uint32_t rkey, struct vbi_shm_view *view)
{
    if (!is_open(link, rkey))
        return false;
    vbi_shm_note_acquire();
    VBI_SHM_SNAPSHOT(*view, link->peer->windows[rkey % VBI_SHM_WINDOWS].view);
    return true;
}

bool vbi_shm_window_is_mapped(struct vbi_shm_link *link, const struct vbi_request *request)
{
    struct vbi_shm_view view;
    return look_through(link, request->rkey, &view) &&
           vbi_shm_map(link, &view.extent, request->address, request->pieces[0].len);
}

bool vbi_shm_read_window(struct vbi_shm_link *link, const struct vbi_request *request)
{
    const struct vbi_piece *piece = request->pieces;
    struct vbi_shm_view view;
    if (!look_through(link, request->rkey, &view) || piece->len > view.len ||
        request->address - view.address > view.len - piece->len)
        return false;
    const uint8_t *mapped = vbi_shm_map(link, &view.extent, request->address, piece->len);
    if (mapped)
        vbi_copy(piece->bytes, mapped, piece->len);
    else if (!vbi_shm_read_peer(link, piece->bytes, request->address, piece->len))
        return false;
    vbi_shm_fence(memory_order_acquire);
    return is_open(link, request->rkey);
}
