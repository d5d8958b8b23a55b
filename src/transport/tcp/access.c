#include "transport/tcp/access.h"

struct window {
    struct vbi_memory_window base;
    struct vbi_tcp_link *link;
    uintptr_t address;
    uint64_t len;
    unsigned access;
};

/* 0 if the kernel has no random numbers to give. */
static uint32_t new_key(const struct vbi_tcp_link *link)
{
    struct vbi_tcp_iface *iface = link->iface;
    for (;;) {
        if (!iface->random_left && getentropy(iface->random, sizeof iface->random))
            return 0;
        if (!iface->random_left)
            iface->random_left = VBI_COUNT(iface->random);
        uint32_t key = iface->random[--iface->random_left];
        if (key && !vbi_map_get(&link->windows, key))
            return key;
    }
}

struct vbi_memory_window *vbi_tcp_open_window(struct vbi_link *base)
{
    struct vbi_tcp_link *link = vbi_tcp_link(base);
    struct window *window = malloc(sizeof *window);
    if (!window)
        return NULL;
    vbi_tcp_lock(link->iface);
    *window = (struct window){.base.rkey = new_key(link), .link = link};
    bool is_open = window->base.rkey && vbi_map_put(&link->windows, window->base.rkey, window) == 0;
    vbi_tcp_unlock(link->iface);
    if (is_open)
        return &window->base;
    free(window);
    return NULL;
}

void vbi_tcp_close_window(struct vbi_memory_window *base, bool is_invalidated)
{
    (void)is_invalidated;
    struct window *window = VBI_OWNER(base, struct window, base);
    vbi_tcp_lock(window->link->iface);
    vbi_map_remove(&window->link->windows, base->rkey);
    vbi_tcp_unlock(window->link->iface);
    free(window);
}

void vbi_tcp_bind_window(struct vbi_memory_window *base, const struct vbi_piece *bytes,
                         unsigned access)
{
    struct window *window = VBI_OWNER(base, struct window, base);
    window->address = (uintptr_t)bytes->bytes;
    window->len = bytes->len;
    window->access = access;
}

bool vbi_tcp_window_allows(const struct vbi_tcp_link *link, uint64_t key, uint64_t address,
                           uint64_t len, unsigned access)
{
    const struct window *window = key ? vbi_map_get(&link->windows, key) : NULL;
    return window && window->access & access && len <= window->len &&
           address - window->address <= window->len - len;
}

bool vbi_tcp_enter(struct vbi_tcp_link *link, const struct vbi_tcp_head *head)
{
    unsigned access = head->type == VBI_TCP_WRITE ? VBI_ACCESS_WRITE : VBI_ACCESS_READ;
    if (head->flags & VBI_TCP_BY_WINDOW)
        return vbi_tcp_window_allows(link, head->key, head->address, head->len, access);
    return vbi_key_enter(&link->iface->domain->keys, head->key, head->address, head->len, access);
}

void vbi_tcp_leave(struct vbi_tcp_link *link, const struct vbi_tcp_head *head)
{
    if (!(head->flags & VBI_TCP_BY_WINDOW))
        vbi_key_leave(&link->iface->domain->keys);
}
