/*
 * The shared half of a completion queue: a ring that any sender writes and the owner reads.
 *
 * A slot is one cache line with a CQE and a small payload, so a small message moves only that line
 * between cores. A sender claims a slot by moving the tail, fills it, and publishes it by changing
 * its stamp. A larger payload for private memory goes in the bounce area, claimed with the slot.
 *
 * A sender may stop or die between claiming and publishing. The next sender notes the gap, and the
 * owner then revokes the slot and replaces the ring. If the first sender wakes, it fails to publish
 * and starts again. A ring grows by being replaced, too.
 */
#ifndef FABRIC_QUEUES_RING_H
#define FABRIC_QUEUES_RING_H

#include "shared/remote_access.h"

enum slot_flag {
    SLOT_GRH = IBV_WC_GRH,
    SLOT_IMMEDIATE = IBV_WC_WITH_IMM,
    SLOT_INVALIDATED = IBV_WC_WITH_INV,
    SLOT_WC_FLAGS = SLOT_GRH | SLOT_IMMEDIATE | SLOT_INVALIDATED,
    SLOT_WRITE = 1 << 4,
    SLOT_DATAGRAM = 1 << 5,
    SLOT_VOID = 1 << 6,    /* its sender gave up */
    SLOT_INLINE = 1 << 7,  /* the payload is in the slot */
    SLOT_BOUNCED = 1 << 8, /* or in the bounce area; with neither, it is in the buffer already */
    SLOT_WANTED_BOUNCE = 1 << 9
};

enum {
    GRH_BYTES = 40,
    SLOT_PAYLOAD_BYTES = 40,
    SLOT_DATAGRAM_BYTES = 32,
    MAX_BOUNCED_BYTES = 16 << 10, /* beyond this, a system call costs less than a second copy */
    BOUNCE_CURSOR_MASK = 0xffffff
};

/* A borrowed slot's stamp is this far below its published value (engine/pending_sends.h). */
enum {
    STAMP_BORROWED = 2,
    STAMP_COPIED = 3
};

struct datagram_source {
    uint32_t qpn;
    uint16_t lid;
    uint8_t service_level, path_bits;
};

struct slot {
    _Alignas(CACHE_LINE) _Atomic uint32_t stamp; /* its position plus one, when published */
    uint32_t length, immediate;
    uint32_t qpn_and_status; /* enum ibv_wc_status in the top byte */
    uint32_t rq;             /* an offset in the arena */
    uint16_t receive, flags;
    union {
        char payload[SLOT_PAYLOAD_BYTES];
        struct {
            uint32_t bounce_start, bounce_end; /* in lines */
            char unused[SLOT_DATAGRAM_BYTES - 2 * sizeof(uint32_t)];
            struct datagram_source source;
        };
    };
};

/* A head or tail has a position in its low half, and a count of bounce lines in its high half. */
#define RING_CLOSED (1ULL << 63)

/* Cores fetch cache lines in pairs, so padding separates those that different cores write. */
struct ring {
    _Alignas(CACHE_LINE) uint32_t slot_count, bounce_lines; /* powers of two, or 0 lines */
    _Atomic uint32_t gap;   /* a slot before this position may never be published */
    _Atomic uint32_t voids; /* unread slots that hold no completion */
    _Alignas(CACHE_LINE) char before_tail[CACHE_LINE];
    _Atomic uint64_t tail;
    _Atomic uint64_t known_head; /* the senders' copy */
    _Alignas(CACHE_LINE) char before_head[CACHE_LINE];
    _Atomic uint64_t head;
    _Alignas(CACHE_LINE) char before_slots[CACHE_LINE];
    struct slot slots[];
};

enum armed {
    ARMED_FOR_SOLICITED = 1,
    ARMED_FOR_ALL = 3,
    ARMED_MASK = 3 /* above it, a count of armings */
};

struct shared_cq {
    _Atomic uint32_t ring; /* an offset in the arena */
    _Atomic uint32_t capacity;
    _Atomic uint32_t armed;
    _Atomic bool overrun, event_unsent;
    _Atomic bool is_moving; /* the ring is being replaced, and the old one is not yet drained */
    model_id owner;
    uint32_t channel, name; /* see channel.h */
    uint64_t lock_address;  /* in the owner; see pending_sends.h */
};

/* A slot that a sender has claimed. */
struct claim {
    struct ring *ring;
    struct slot *slot;
    char *bounce;
    uint32_t position, unpublished; /* the second is the slot's stamp before it is published */

    /* For the next claim: the ring's offset, the slots known to be free, and the expected tail. */
    uint32_t offset, room;
    uint64_t tail;
};

enum claim_result {
    CLAIMED,
    CLAIM_NO_BOUNCE,
    CLAIM_BUSY,
    CLAIM_OVERRUN
};

static inline struct slot *ring_slot(struct ring *ring, uint32_t position)
{
    return &ring->slots[position & (ring->slot_count - 1)];
}

static inline char *ring_bounce(struct ring *ring, uint32_t line)
{
    return (char *)&ring->slots[ring->slot_count + (line & (ring->bounce_lines - 1))];
}

static inline char *slot_payload(struct ring *ring, const struct slot *slot)
{
    return slot->flags & SLOT_INLINE ? (char *)slot->payload
                                     : ring_bounce(ring, slot->bounce_start);
}

/* How many bytes at the start of the buffer are skipped, for a datagram without a GRH. */
static inline uint32_t slot_skipped_bytes(const struct slot *slot)
{
    return (slot->flags & (SLOT_DATAGRAM | SLOT_GRH)) == SLOT_DATAGRAM ? GRH_BYTES : 0;
}

static inline bool stamp_is_borrowed(uint32_t stamp, uint32_t published)
{
    return published - stamp == STAMP_BORROWED || published - stamp == STAMP_COPIED;
}

/* Replace the stamp @unpublished, even if a late sender has borrowed the previous lap's slot. */
bool slot_restamp(struct slot *slot, uint32_t unpublished, uint32_t stamp);

/* An empty ring whose first slot is at @position, or NULL. */
struct ring *ring_create(uint32_t slot_count, uint32_t bounce_lines, uint32_t position);
void ring_retire(struct ring *ring);

/* Take a claimed slot from its sender. Returns false if the sender has already published it. */
bool ring_revoke_slot(struct ring *ring, uint32_t position);

/* On entry, @claim is this sender's previous claim, or zeroed. */
enum claim_result ring_claim(struct shared_cq *cq, uint32_t bounce_bytes, struct claim *claim);

/* The same without bounce space. It is fast if no other sender has claimed a slot meanwhile. */
static inline bool ring_claim_next(struct shared_cq *cq, struct claim *claim)
{
    uint64_t tail = claim->tail;
    if (UNLIKELY(!claim->room || cq->ring != claim->offset ||
                 !cas64(&claim->ring->tail, tail, tail + 1)))
        return ring_claim(cq, 0, claim) == CLAIMED;
    checker_acquire(shared);
    claim->tail = tail + 1;
    claim->room--;
    claim->slot++;
    claim->position++;
    claim->unpublished++;
    return true;
}

static inline void ring_prefetch_next(const struct claim *claim)
{
    if (claim->room)
        prefetch_for_writing(claim->slot + 1);
}

/* Returns false if the owner has revoked the slot. */
static inline bool ring_publish(const struct claim *claim)
{
    return LIKELY(cas32(&claim->slot->stamp, claim->unpublished, claim->position + 1)) ||
           slot_restamp(claim->slot, claim->unpublished, claim->position + 1);
}

/*
 * Call between claiming and filling a slot. If the access has been revoked, this publishes the slot
 * as void. The owner revokes before it reads the tail, so it cannot miss a slot that passes.
 */
static inline bool ring_may_fill(struct accessor *accessor, const struct claim *claim)
{
    if (LIKELY(!access_is_revoked(accessor)))
        return true;
    claim->ring->voids++;
    claim->slot->flags = SLOT_VOID | (claim->bounce ? SLOT_BOUNCED : 0);
    checker_release(shared);
    ring_publish(claim);
    return false;
}

#endif
