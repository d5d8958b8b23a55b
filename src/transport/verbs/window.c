#include "transport/verbs/window.h"

struct vbi_memory_window *vbi_mw_open(struct vbi_link *link)
{
    struct vbi_card *card = vbi_verbs_iface(link->iface)->cards[link->device->index];
    if (card->refuses_binds || link->device->has_failed)
        return NULL;
    struct vbi_mw *window = VBI_TAKE(&card->spare_windows, struct vbi_mw, node);
    if (!window && (window = malloc(sizeof *window)))
        *window =
            (struct vbi_mw){.card = card, .mw = ibv_alloc_mw(card->device->pd, IBV_MW_TYPE_2)};
    if (!window || !window->mw) {
        free(window);
        return NULL;
    }
    window->base.rkey = ibv_inc_rkey(window->mw->rkey);
    return &window->base;
}

void vbi_mw_close(struct vbi_memory_window *base, bool is_invalidated)
{
    struct vbi_mw *window = VBI_OWNER(base, struct vbi_mw, base);
    if (is_invalidated) {
        window->mw->rkey = base->rkey; /* Providers name the window by it in the next bind. */
        vbi_append(&window->card->spare_windows, &window->node);
    } else {
        ibv_dealloc_mw(window->mw);
        free(window);
    }
}

void vbi_mws_free_spare(struct vbi_card *card)
{
    for (struct vbi_mw *window; (window = VBI_TAKE(&card->spare_windows, struct vbi_mw, node));)
        vbi_mw_close(&window->base, false);
}
