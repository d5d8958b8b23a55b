/* Memory windows of type 2, each of which works on one queue pair alone. Cards keep spare ones. */
#pragma once

#include "transport/verbs/card.h"

struct vbi_mw {
    struct vbi_memory_window base;
    struct vbi_node node;
    struct vbi_card *card;
    struct ibv_mw *mw;
};

/* Calls of struct vbi_transport. */
struct vbi_memory_window *vbi_mw_open(struct vbi_link *link);
void vbi_mw_close(struct vbi_memory_window *window, bool is_invalidated);

void vbi_mws_free_spare(struct vbi_card *card);
