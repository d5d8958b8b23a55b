#include "engine/placement.h"

#include "engine/deliver.h"
#include "memory/copy.h"

/* The owner may be reading this slot and a sender filling it anew; both only make it stale. */
RACES_HARMLESSLY static bool slot_is_for(const struct slot *slot, struct shared_rq *rq,
                                         const struct ibv_sge *range)
{
    uint32_t receive = slot->receive;
    if (!(slot->flags & (SLOT_INLINE | SLOT_BOUNCED)) || slot->rq != (char *)rq - arena ||
        receive >= rq->depth)
        return false;
    const struct ibv_sge *buffers =
        (struct ibv_sge *)((char *)rq + rq->buffers_offset) + receive * rq->max_sge;
    for (uint32_t i = 0, left = slot->length; left && i < rq->max_sge; i++) {
        uint64_t start = buffers[i].addr, bytes = smaller(left, buffers[i].length);
        if (range->addr < start + bytes && start < range->addr + range->length)
            return true;
        left -= bytes;
    }
    return false;
}

static bool is_left_to_us(struct visitor *visitor, const struct sink *sink, struct ring *ring,
                          uint32_t position)
{
    uint32_t lock_count;
    struct place lock = {.owner = sink->scope.owner, .address = sink->cq->lock_address};
    return copy_peek(visitor, &lock, &lock_count) && !(lock_count & 1) &&
           !is_after(ring->head, position);
}

static bool copy_payload(struct visitor *visitor, const struct sink *sink, struct ring *ring,
                         struct slot *slot)
{
    uint32_t length = slot->length, skip = slot_skipped_bytes(slot);
    struct iovec payload = {slot_payload(ring, slot), length - skip};
    struct taken_receive receive = {.sge_count = sink->rq->max_sge,
                                    .buffers = rq_buffers(sink->rq, slot->receive)};
    return !visit_is_revoked(visitor) &&
           deliver_bytes(visitor, &sink->receive_scope, &receive, skip, length,
                         &(struct cursor){&payload, 0}) == COPY_DONE;
}

static bool land(struct visitor *visitor, const struct sink *sink, struct ring *ring,
                 uint32_t position)
{
    struct slot *slot = ring_slot(ring, position);
    uint32_t published = position + 1, key = visitor->key;
    for (uint32_t gap = ring->gap; is_after(published, gap); gap = ring->gap)
        swap_if(&ring->gap, gap, published);
    if (!swap_if(&slot->stamp, published, published - STAMP_BORROWED))
        return false;
    bool copied =
        is_left_to_us(visitor, sink, ring, position) && copy_payload(visitor, sink, ring, slot);
    visitor->key = key;
    return swap_if(&slot->stamp, published - STAMP_BORROWED,
                   copied ? published - STAMP_LANDED : published) &&
           copied;
}

static bool land_all(struct visitor *visitor, const struct sink *sink, const struct ibv_sge *range)
{
    struct ring *ring = arena_at(sink->cq->ring);
    if (sink->cq->is_moving)
        return false;
    uint32_t position = ring->head;
    for (uint32_t end = ring->tail; position != end; position++) {
        struct slot *slot = ring_slot(ring, position);
        uint32_t behind = position + 1 - slot->stamp;
        if ((behind && behind != STAMP_BORROWED) || !slot_is_for(slot, sink->rq, range))
            continue;
        if (sink->scope.owner == model_self || !land(visitor, sink, ring, position))
            return false;
    }
    return true;
}

bool land_payloads_in(struct visitor *visitor, const struct sink *sink, const struct ibv_sge *range)
{
    if (land_all(visitor, sink, range))
        return true;
    service_call(sink->scope.owner, CALL_LAND);
    return false;
}
