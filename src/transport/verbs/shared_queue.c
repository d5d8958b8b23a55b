#include "transport/verbs/shared_queue.h"

#include "base/log.h"

enum {
    EMPTY_INDEX = VBI_QUEUES_MAX,
    FIRST_PRIVATE_ENTRIES = 1024,

    /* Cards add one to a capacity, and round up to a power of two. */
    GROWTH = 8,
    FIRST_CAPACITY_MIN = 1023,
    FIRST_CAPACITY_MAX = 8191,
    CAPACITY_MAX = 32767,
    PLACE_BYTES = 128, /* that mlx5 pins for each place, in the SRQ and in its CQ */

    CREDITS_MIN = 4,
    SHORT_XRC_CREDITS_MIN = 8,
    STEP_MIN = 16, /* buffers */
};

static bool is_xrc(const struct vbi_rq *rq)
{
    return rq->spec.kind == 'X';
}

static bool is_offered(const struct vbi_rq *rq, bool xrc, unsigned index)
{
    return is_xrc(rq) == xrc && rq->index == index && !vbi_health_is_stale(&rq->health) &&
           !(rq->xrc_cq && vbi_health_is_stale(&rq->xrc_cq->health));
}

/* The newest that new links may use, or NULL. */
static struct vbi_rq *find(const struct vbi_card *card, bool xrc, unsigned index)
{
    struct vbi_rq *found = NULL;
    VBI_EACH (rq, &card->shared, struct vbi_rq, node) {
        if (is_offered(rq, xrc, index))
            found = rq;
    }
    return found;
}

/* The most buffers that the first queue of @spec will ever have. */
static uint32_t capacity_of(const struct vbi_queue_spec *spec, const struct vbi_card *card)
{
    if (spec->kind != 'X' && !card->device->base.iwarp)
        return VBI_MAX(spec->num,
                       VBI_MIN(spec->max_num, (uint32_t)card->device->limits.max_srq_wr));
    uint32_t room = VBI_CLAMP(GROWTH * spec->num - 1, FIRST_CAPACITY_MIN, FIRST_CAPACITY_MAX);
    return VBI_MAX(spec->num, VBI_MIN(room, (uint32_t)card->device->limits.max_srq_wr));
}

static uint32_t total_capacity(const struct vbi_card *card, char kind)
{
    struct vbi_queues queues;
    uint32_t total = 0;
    vbi_rq_specs(card->iface, &card->device->base, kind == 'X', &queues);
    for (unsigned i = 0; i < queues.count; i++)
        total += queues.at[i].kind == kind ? capacity_of(&queues.at[i], card) : 0;
    return total;
}

int vbi_receives_reserve_cq(struct vbi_card *card, vbi_cq_handler *handle, uint32_t entries,
                            struct vbi_cq **cq)
{
    /* The buffers of an RC queue may complete on any receive CQ of the card. */
    bool has_xrc = card->device->base.capabilities & VB_CAN_XRC;
    uint32_t xrc_entries = has_xrc ? total_capacity(card, 'X') : 0;
    uint32_t least = xrc_entries ? xrc_entries : entries ? FIRST_PRIVATE_ENTRIES : 0;
    return vbi_cq_reserve(card, &card->iface->receiving, handle, entries, least,
                          total_capacity(card, 'S'), cq);
}

static int create_srq(struct vbi_rq *rq)
{
    const struct vbi_verbs_device *device = rq->card->device;
    struct ibv_srq_attr size = {.max_wr = rq->capacity, .max_sge = 1};
    if (rq->xrc_cq) {
        struct ibv_srq_init_attr_ex attr = {
            .srq_context = rq,
            .attr = size,
            .comp_mask = IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD | IBV_SRQ_INIT_ATTR_XRCD |
                         IBV_SRQ_INIT_ATTR_CQ,
            .srq_type = IBV_SRQT_XRC,
            .pd = device->pd,
            .xrcd = rq->card->xrcd,
            .cq = rq->xrc_cq->cq,
        };
        rq->srq = ibv_create_srq_ex(device->context, &attr);
    } else {
        rq->srq = ibv_create_srq(device->pd, &(struct ibv_srq_init_attr){rq, size});
    }
    if (!rq->srq)
        return vbi_fail_to_create(errno, "a shared receive queue", &device->base);
    rq->srq->srq_context = rq; /* ibv_create_srq_ex() leaves it unset. */
    return rq->spec.num ? vbi_rq_add_buffers(rq, rq->spec.num, 0) : 0;
}

/* @xrc_handler is NULL for RC, and for the empty queue, which completes nothing. */
static int add_queue(struct vbi_card *card, const struct vbi_queue_spec *spec, unsigned index,
                     uint32_t capacity, vbi_cq_handler *xrc_handler, struct vbi_rq **out)
{
    struct vbi_rq *rq = vbi_rq_create(card, spec, index);
    if (!rq)
        return vbi_no_memory();
    rq->capacity = capacity;
    rq->xrc_entries = xrc_handler ? capacity : VBI_OWN_ENTRIES;
    rq->health = (struct vbi_health){
        .card = card, .has_generation = index != EMPTY_INDEX, .generation = card->generation};
    int rc = xrc_handler  ? vbi_receives_reserve_cq(card, xrc_handler, capacity, &rq->xrc_cq)
             : is_xrc(rq) ? vbi_sq_reserve_cq(card, &rq->xrc_cq)
                          : 0;
    if (rc == 0)
        rc = create_srq(rq);
    if (rc == 0) {
        vbi_append(&card->shared, &rq->node);
        *out = rq;
        return 0;
    }
    if (rq->xrc_cq)
        vbi_cq_release(rq->xrc_cq, rq->xrc_entries);
    vbi_rq_close(rq);
    return rc;
}

static bool has_failed_queue(const struct vbi_card *card)
{
    VBI_EACH (rq, &card->shared, struct vbi_rq, node) {
        if (vbi_health_is_stale(&rq->health))
            return true;
    }
    return false;
}

static bool has_other_queues(const struct vbi_card *card)
{
    for (int i = 0; i < VBI_DEVICES_MAX; i++) {
        const struct vbi_card *other = card->iface->cards[i];
        if (other && other != card && !vbi_list_empty(&other->shared))
            return true;
    }
    return false;
}

/* The default queues were sized without a card on standby, which makes do with fewer buffers. */
static int add_first_queue(struct vbi_card *card, struct vbi_queue_spec spec, unsigned index,
                           vbi_cq_handler *xrc_handler)
{
    for (struct vbi_rq *rq;;) {
        int rc = add_queue(card, &spec, index, capacity_of(&spec, card), xrc_handler, &rq);
        if (rc != VB_ELIMIT || !card->iface->queues_are_default || spec.num < 2 * STEP_MIN ||
            !has_other_queues(card))
            return rc;
        spec.num /= 2;
        spec.low = spec.num - spec.num / 4;
        spec.credits = VBI_MIN(spec.credits, spec.num / 2);
        spec.max_num = 0;
    }
}

int vbi_srqs_prepare(struct vbi_card *card, vbi_cq_handler *xrc_handler)
{
    struct vbi_queues queues;
    vbi_rq_specs(card->iface, &card->device->base, xrc_handler, &queues);
    size_t bytes = 0;
    int rc = 0;
    for (unsigned i = 0; i < queues.count; i++) {
        const struct vbi_queue_spec *spec = &queues.at[i];
        bytes += spec->kind == 'P' ? 0 : spec->num * vbi_buffer_stride(spec);
        if (rc < 0 || spec->kind == 'P' || find(card, xrc_handler, i))
            continue;
        if (spec->num > (uint32_t)card->device->limits.max_srq_wr)
            return vbi_fail(VB_ELIMIT, "queues", "receive queue %u: num is %u, and %s allows %d",
                            i + 1, spec->num, card->device->base.name,
                            card->device->limits.max_srq_wr);
        rc = add_first_queue(card, *spec, i, xrc_handler);
    }
    if (rc != VB_ELIMIT)
        return rc;
    /* A failed queue is about to be unpinned. Under XRC, VB_EAGAIN has another meaning. */
    char text[VBI_QUEUES_TEXT_MAX];
    return vbi_fail(!xrc_handler && has_failed_queue(card) ? VB_EAGAIN : rc, vb_error_id(),
                    "cannot set up the receive queues %s, which need %zu bytes (%zu KiB): %s",
                    vbi_queues_text(&queues, text), bytes, bytes / VBI_KIB, vb_error());
}

bool vbi_srqs_are_crowded(const struct vbi_card *card)
{
    VBI_EACH (rq, &card->shared, struct vbi_rq, node) {
        if (is_offered(rq, true, 0) && rq->promised > rq->buffer_count)
            return true;
    }
    return false;
}

/* A quarter of the buffers that are left, so that later peers find some too. */
static uint32_t fair_credits(const struct vbi_rq *rq)
{
    uint32_t left = rq->buffer_count - VBI_MIN(rq->promised, rq->buffer_count);
    uint32_t least = is_xrc(rq) && rq->index == 0 ? SHORT_XRC_CREDITS_MIN : CREDITS_MIN;
    return VBI_MIN(rq->spec.credits, VBI_MAX(left / 4, least));
}

static int back_at_once(struct vbi_rq *rq, uint32_t needed)
{
    uint32_t left = rq->buffer_count - rq->promised, room = rq->capacity - rq->buffer_count;
    if (needed <= left)
        return 0;
    if (needed - left > room)
        return vbi_fail(needed - left > room + rq->returning ? VB_ELIMIT : VB_EAGAIN, "queues",
                        "all %u buffers of receive queue %u are promised to other peers; raise its "
                        "num (VERBENA_QUEUES)",
                        rq->buffer_count, rq->index + 1);
    return vbi_rq_add_buffers(rq, VBI_MIN(4 * needed, room), 0);
}

static void charge_growth(struct vbi_rq *rq, size_t bytes)
{
    rq->card->iface->growth_left -= bytes;
    rq->grown_bytes += bytes;
}

/* Add up to @count buffers, and ask to hear when few are left. */
static void grow(struct vbi_rq *rq, uint32_t count)
{
    size_t stride = vbi_buffer_stride(&rq->spec);
    count = VBI_MIN(VBI_MAX(count, STEP_MIN), rq->capacity - rq->buffer_count);
    count = VBI_MIN(count, rq->card->iface->growth_left / stride);
    if (count && vbi_rq_add_buffers(rq, count, VBI_MAX(rq->spec.num / 8, 1)) == 0)
        charge_growth(rq, count * stride);
    else if (count)
        vbi_log("a shared receive queue stays at %u buffers: %s", rq->buffer_count, vb_error());
}

void vbi_srq_on_limit(struct vbi_rq *rq)
{
    pthread_mutex_lock(&rq->card->iface->setup_lock);
    rq->is_armed = false;
    if (rq->promised > rq->buffer_count)
        grow(rq, rq->buffer_count / 2);
    pthread_mutex_unlock(&rq->card->iface->setup_lock);
}

/* Each is twice as large as the last, so that there are few. NULL if there can be no more. */
static struct vbi_rq *add_further(const struct vbi_rq *first, const struct vbi_rq *last)
{
    struct vbi_card *card = first->card;
    struct vbi_queue_spec spec = first->spec;
    spec.num = VBI_MAX(spec.num / 4, VBI_MIN(spec.num, STEP_MIN));
    spec.low = spec.num - VBI_MAX(spec.num / 4, 1);
    uint32_t most = VBI_MIN(CAPACITY_MAX, (uint32_t)card->device->limits.max_srq_wr);
    uint32_t capacity = VBI_MAX(VBI_MIN(2 * last->capacity + 1, most), spec.num);
    size_t bytes = (size_t)capacity * PLACE_BYTES + spec.num * vbi_buffer_stride(&spec);
    struct vbi_rq *rq = NULL;
    /* Places are of no use unless as much is left for their buffers. */
    if (bytes <= card->iface->growth_left / 2 &&
        add_queue(card, &spec, first->index, capacity, first->xrc_cq->handle, &rq) == 0)
        charge_growth(rq, bytes);
    return rq;
}

/* One with places for a further peer, or else the one with the most buffers for each promise. */
static struct vbi_rq *choose_xrc(struct vbi_card *card, struct vbi_rq *last, uint32_t reserve)
{
    struct vbi_rq *first = NULL, *best = last;
    VBI_EACH (rq, &card->shared, struct vbi_rq, node) {
        if (!is_offered(rq, true, last->index))
            continue;
        if (rq->promised + fair_credits(rq) + reserve <= rq->capacity)
            return rq;
        first = first ? first : rq;
        if ((uint64_t)rq->buffer_count * best->promised >
            (uint64_t)best->buffer_count * rq->promised)
            best = rq;
    }
    struct vbi_rq *added = first ? add_further(first, last) : NULL;
    return added ? added : best;
}

int vbi_srq_join(struct vbi_card *card, bool xrc, unsigned index, uint32_t reserve,
                 struct vbi_srq_share *share)
{
    struct vbi_rq *rq = find(card, xrc, index);
    if (!rq)
        return vbi_fail(VB_EAGAIN, "again", "a shared receive queue on %s has just failed",
                        card->device->base.name);
    rq = xrc ? choose_xrc(card, rq, reserve) : rq;
    *share = (struct vbi_srq_share){.rq = rq, .credits = rq->spec.credits};
    bool grows = xrc || rq->spec.max_num;
    if (xrc || card->device->base.iwarp)
        share->credits = fair_credits(rq);
    if (grows || card->device->base.iwarp)
        share->promised = share->credits + reserve;
    VBI_TRY(card->device->base.iwarp ? back_at_once(rq, share->promised) : 0);
    rq->attached++;
    rq->promised += share->promised;
    /* On a card that cannot arm it, this backs every credit of XRC. */
    if (grows && rq->promised > rq->buffer_count && !rq->is_armed)
        grow(rq, xrc ? share->promised : 0);
    return 0;
}

int vbi_srq_join_empty(struct vbi_card *card, bool xrc, struct vbi_rq **out)
{
    struct vbi_rq *rq = find(card, xrc, EMPTY_INDEX);
    const struct vbi_queue_spec spec = {.kind = xrc ? 'X' : 'S'};
    VBI_TRY(rq ? 0 : add_queue(card, &spec, EMPTY_INDEX, 1, NULL, &rq));
    rq->attached++;
    *out = rq;
    return 0;
}

void vbi_srq_leave(struct vbi_rq *rq, uint32_t promised)
{
    rq->base.repost(&rq->base);
    rq->promised -= promised;
    rq->returning -= promised;
    rq->attached--;
}

static struct vbi_rq *take_unused(struct vbi_verbs_iface *iface)
{
    for (int i = 0; i < VBI_DEVICES_MAX; i++) {
        struct vbi_card *card = iface->cards[i];
        if (!card)
            continue;
        card->generation = card->next_generation;
        VBI_EACH (rq, &card->shared, struct vbi_rq, node) {
            if (!rq->attached && !is_offered(rq, is_xrc(rq), rq->index)) {
                vbi_unlist(&rq->node);
                return rq;
            }
        }
    }
    return NULL;
}

void vbi_stale_queues_reap(struct vbi_verbs_iface *iface)
{
    pthread_mutex_lock(&iface->setup_lock);
    for (struct vbi_rq *rq; (rq = take_unused(iface));) {
        struct vbi_cq *cq = rq->xrc_cq;
        struct ibv_srq *srq = rq->srq;
        uint32_t entries = rq->xrc_entries;
        iface->growth_left += rq->grown_bytes;
        rq->srq = NULL;
        /* Destroying it waits for the reader of its limit event, who may wait for the lock. */
        pthread_mutex_unlock(&iface->setup_lock);
        vbi_cqs_drain(iface, false);
        ibv_destroy_srq(srq);
        vbi_cqs_drain(iface, false);
        vbi_rq_close(rq);
        pthread_mutex_lock(&iface->setup_lock);
        if (cq)
            vbi_cq_release(cq, entries);
    }
    vbi_cqs_reap(&iface->receiving);
    vbi_cqs_reap(&iface->sending);
    pthread_mutex_unlock(&iface->setup_lock);
}

void vbi_srqs_close(struct vbi_card *card)
{
    for (struct vbi_rq *rq; (rq = VBI_TAKE(&card->shared, struct vbi_rq, node));)
        vbi_rq_close(rq);
}
