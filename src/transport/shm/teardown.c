#include "transport/shm/teardown.h"

#include "base/fork.h"
#include "transport/shm/direct.h"
#include "transport/shm/doorbell.h"
#include "transport/shm/file.h"
#include "transport/shm/peer_memory.h"
#include "transport/shm/responder.h"

void vbi_shm_leave(struct vbi_shm_link *link)
{
    if (link->has_ended)
        return;
    vbi_shm_end_access(link);
    vbi_shm_set_state(link, VBI_SHM_STOPPED);
    if (link->is_connected)
        vbi_shm_ring_news(link);
}

void vbi_shm_free_link(struct vbi_shm_link *link)
{
    struct vbi_shm_iface *iface = link->iface;
    vbi_shm_lock(iface);
    vbi_shm_leave(link);
    vbi_unlist(&link->node);
    vbi_unlist(&link->backlog_node);
    iface->has_backlog = !vbi_list_empty(&iface->backlog);
    vbi_shm_unlock(iface);
    vbi_shm_ringer_remove(link, VBI_SHM_NEWS);
    vbi_unlist(&link->polled_node);
    iface->adopted_count -= link->is_adopted;
    vbi_shm_forget_grants(link);
    vbi_shm_unmap_all(link);
    vbi_shm_file_unmap(link->own, sizeof *link->own);
    vbi_shm_file_unmap(link->peer, sizeof *link->peer);
    vbi_shm_file_unmap(link->doorbells, sizeof *link->doorbells);
    vbi_fd_close(link->segment_fd);
    vbi_fd_close(link->wake_fd);
    vbi_map_free(&link->windows);
    free(link->requester.pending);
    free(link);
}
