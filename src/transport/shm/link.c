#include "transport/shm/link.h"

void vbi_shm_lock(struct vbi_shm_iface *iface)
{
    if (pthread_mutex_trylock(&iface->lock) == 0)
        return;
    iface->is_wanted = true;
    pthread_mutex_lock(&iface->lock);
    iface->is_wanted = false;
}

void vbi_shm_unlock(struct vbi_shm_iface *iface)
{
    pthread_mutex_unlock(&iface->lock);
}

void vbi_shm_set_state(struct vbi_shm_link *link, uint32_t state)
{
    link->iface->busy_count += (state & VBI_SHM_POLLS) - (link->state & VBI_SHM_POLLS);
    link->state = state;
    atomic_store(&link->own->state, state);
}

void vbi_shm_fail(struct vbi_shm_link *link, enum vbi_failure failure, const char *text)
{
    struct vbi_send_queue *queue = &link->queue;
    if (queue->failure || queue->is_stopped)
        return;
    queue->failure = failure;
    queue->failed_id = link->done;
    queue->failure_text = text;
    queue->limit = 0;
    vbi_shm_attend(link); /* The peer's last frames may explain it. */
    const struct vbi_iface_terms *terms = &link->iface->base.terms;
    terms->events->failed(terms->owner, &link->base);
}

const char *vbi_shm_why_peer_left(const struct vbi_shm_link *link)
{
    return vbi_shm_peer_has_died(link) ? "the peer has died" : "the peer has stopped the link";
}

void vbi_shm_fail_for_leaving(struct vbi_shm_link *link)
{
    vbi_shm_fail(link, VBI_PATH_FAILED, vbi_shm_why_peer_left(link));
}
