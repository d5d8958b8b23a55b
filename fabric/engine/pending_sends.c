#include "engine/pending_sends.h"

#include "engine/deliver.h"
#include "memory/copy.h"

/* The owner may consume this slot, and a sender refill it, meanwhile. The result is then unused. */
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
        uint64_t start = buffers[i].addr, bytes = min_u64(left, buffers[i].length);
        if (range->addr < start + bytes && start < range->addr + range->length)
            return true;
        left -= bytes;
    }
    return false;
}

static bool owner_is_not_reading(struct accessor *accessor, const struct sink *sink,
                                 struct ring *ring, uint32_t position)
{
    uint32_t lock_count;
    struct place lock = {.owner = sink->scope.owner, .address = sink->cq->lock_address};
    return copy_peek(accessor, &lock, &lock_count) && !(lock_count & 1) &&
           !is_after(ring->head, position);
}

static bool copy_payload(struct accessor *accessor, const struct sink *sink, struct ring *ring,
                         struct slot *slot)
{
    uint32_t length = slot->length, skip = slot_skipped_bytes(slot);
    struct iovec payload = {slot_payload(ring, slot), length - skip};
    struct taken_receive receive = {.sge_count = sink->rq->max_sge,
                                    .buffers = rq_buffers(sink->rq, slot->receive)};
    return !access_is_revoked(accessor) &&
           deliver_bytes(accessor, &sink->receive_scope, &receive, skip, length,
                         &(struct cursor){&payload, 0}) == COPY_DONE;
}

static bool borrow_and_copy(struct accessor *accessor, const struct sink *sink, struct ring *ring,
                            uint32_t position)
{
    struct slot *slot = ring_slot(ring, position);
    uint32_t published = position + 1, key = accessor->key;
    for (uint32_t gap = ring->gap; is_after(published, gap); gap = ring->gap)
        cas32(&ring->gap, gap, published);
    if (!cas32(&slot->stamp, published, published - STAMP_BORROWED))
        return false;
    bool copied = owner_is_not_reading(accessor, sink, ring, position) &&
                  copy_payload(accessor, sink, ring, slot);
    accessor->key = key;
    return cas32(&slot->stamp, published - STAMP_BORROWED,
                 copied ? published - STAMP_COPIED : published) &&
           copied;
}

static bool copy_all(struct accessor *accessor, const struct sink *sink,
                     const struct ibv_sge *range)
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
        if (sink->scope.owner == model_self || !borrow_and_copy(accessor, sink, ring, position))
            return false;
    }
    return true;
}

bool copy_pending_sends(struct accessor *accessor, const struct sink *sink,
                        const struct ibv_sge *range)
{
    if (copy_all(accessor, sink, range))
        return true;
    service_request(sink->scope.owner, TASK_DRAIN_RINGS);
    return false;
}
