/* Memory windows of type 2, each of which works on one queue pair alone. Cards keep spare ones. */
#pragma once

#include "transport/verbs/card.h"

struct vbi_mw {
    struct vbi_window base;
    struct vbi_node node;
    struct vbi_card *card;
    struct ibv_mw *mw;
};

/* Calls of struct vbi_transport. */
struct vbi_window *vbi_window_open(struct vbi_link *link);
void vbi_window_close(struct vbi_window *window, bool is_invalidated);

void vbi_windows_free_spare(struct vbi_card *card);
