#include "queues/ring.h"

#include "shared/heap.h"

_Static_assert(sizeof(struct slot) == CACHE_LINE, "a slot is one line");

static size_t ring_bytes(uint32_t slot_count, uint32_t bounce_lines)
{
    return sizeof(struct ring) + ((size_t)slot_count + bounce_lines) * CACHE_LINE;
}

struct ring *ring_create(uint32_t slot_count, uint32_t bounce_lines, uint32_t position)
{
    struct ring *ring = heap_alloc(ring_bytes(slot_count, bounce_lines));
    if (!ring)
        return NULL;
    ring->slot_count = slot_count;
    ring->bounce_lines = bounce_lines;
    ring->gap = position;
    ring->tail = position;
    ring->known_head = position;
    ring->head = position;
    /* Stamp the slots as if a lap had just been read, so that senders can predict each stamp. */
    for (uint32_t at = position - slot_count; at != position; at++)
        WRITE_ONCE(ring_slot(ring, at)->stamp, at + 1);
    return ring;
}

void ring_retire(struct ring *ring)
{
    if (ring)
        heap_retire(ring, ring_bytes(ring->slot_count, ring->bounce_lines));
}

COLD bool slot_restamp(struct slot *slot, uint32_t unpublished, uint32_t stamp)
{
    for (uint32_t old = slot->stamp; old == unpublished || stamp_is_borrowed(old, unpublished);)
        if (atomic_compare_exchange_weak(&slot->stamp, &old, stamp))
            return true;
    return false;
}

bool ring_revoke_slot(struct ring *ring, uint32_t position)
{
    uint32_t unpublished = position + 1 - ring->slot_count;
    return slot_restamp(ring_slot(ring, position), unpublished, unpublished - 1);
}

/* The tail after one more slot and @lines that do not wrap; *@start is the first of those. */
static uint64_t advance(const struct ring *ring, uint64_t tail, uint32_t lines, uint32_t *start)
{
    *start = tail >> 32;
    uint32_t before_end = ring->bounce_lines - (*start & (ring->bounce_lines - 1));
    if (lines > before_end)
        *start += before_end;
    return (uint64_t)((*start + lines) & BOUNCE_CURSOR_MASK) << 32 | (uint32_t)(tail + 1);
}

static enum claim_result check_room(struct shared_cq *cq, const struct ring *ring, uint64_t head,
                                    uint64_t tail)
{
    uint32_t slots = tail - head, lines = ((tail >> 32) - (head >> 32)) & BOUNCE_CURSOR_MASK;
    if (slots > READ_ONCE(cq->capacity))
        return ring->voids ? CLAIM_BUSY : CLAIM_OVERRUN;
    if (slots > ring->slot_count)
        return CLAIM_BUSY;
    return lines > ring->bounce_lines ? CLAIM_NO_BOUNCE : CLAIMED;
}

static __attribute__((noinline)) void note_gap(struct ring *ring, uint32_t position)
{
    if (is_after(position, ACQUIRE(ring_slot(ring, position - 1)->stamp)))
        for (uint32_t gap = ring->gap; gap - position >= ring->slot_count;)
            if (atomic_compare_exchange_weak(&ring->gap, &gap, position))
                break;
}

/* Free slots that follow @position without wrapping, as far as the senders know. */
static uint32_t room_after(struct shared_cq *cq, struct ring *ring, uint32_t position)
{
    uint32_t used = position + 1 - ACQUIRE(ring->known_head);
    uint32_t size = min_u64(ring->slot_count, READ_ONCE(cq->capacity));
    uint32_t before_end = ~position & (ring->slot_count - 1);
    /* Adding one to the tail must not carry out of the position. */
    return position + before_end == UINT32_MAX ? 0
                                               : min_u64(size - min_u64(used, size), before_end);
}

NOINLINE_FLAT enum claim_result ring_claim(struct shared_cq *cq, uint32_t bounce_bytes,
                                           struct claim *claim)
{
    uint32_t lines = (bounce_bytes + CACHE_LINE - 1) / CACHE_LINE, start;
    struct ring *ring;
    uint64_t tail, next;
    if (UNLIKELY(READ_ONCE(cq->overrun)))
        return CLAIM_OVERRUN;
    for (;;) {
        ring = (struct ring *)(arena + cq->ring);
        tail = ACQUIRE(ring->tail);
        if (UNLIKELY(tail & RING_CLOSED))
            continue; /* The new ring is already in cq->ring. */
        if (UNLIKELY(lines > ring->bounce_lines))
            return CLAIM_NO_BOUNCE;
        next = advance(ring, tail, lines, &start);
        if (UNLIKELY(check_room(cq, ring, ACQUIRE(ring->known_head), next) != CLAIMED)) {
            uint64_t head = ring->head;
            RELEASE(ring->known_head, head);
            enum claim_result result = check_room(cq, ring, head, next);
            if (result != CLAIMED && ring->tail == tail)
                return result;
        }
        if (LIKELY(cas64(&ring->tail, tail, next)))
            break;
    }

    checker_acquire(shared);
    if (UNLIKELY(claim->ring != ring || claim->position + 1 != (uint32_t)tail))
        note_gap(ring, tail);
    *claim = (struct claim){.ring = ring,
                            .slot = ring_slot(ring, tail),
                            .position = tail,
                            .unpublished = tail + 1 - ring->slot_count,
                            .offset = arena_offset(ring),
                            .room = lines ? 0 : room_after(cq, ring, tail),
                            .tail = next};
    if (lines) {
        claim->bounce = ring_bounce(ring, start);
        claim->slot->bounce_start = start;
        claim->slot->bounce_end = next >> 32;
    }
    return CLAIMED;
}
