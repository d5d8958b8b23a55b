#include "transport/shm/receive.h"

#include "base/copy.h"
#include "base/wire.h"
#include "transport/shm/doorbell.h"
#include "transport/shm/responder.h"

enum {
    FRAME_MAX = VBI_FRAME_HEAD + VBI_SHM_BODY_MAX,
    HELD_MAX = 4096,
    LOOKS_PER_RECEIVE = 8, /* A round of the caller's loop takes half as long as a message. */
    LOOKS_MAX = 16384,     /* for parts, after which their sender is taken not to be running */
    /* What no receive awaits is copied twice, so a poll takes little. */
    FRAMES_PER_POLL = 16,
    BYTES_PER_POLL = 2048,
};

/* A private copy of a short frame. The protocol's room follows it. */
struct vbi_shm_buffer {
    struct vbi_shm_buffer *next; /* of all that were made */
    uint8_t bytes[VBI_SHM_SLOT_BYTES];
    struct vbi_frame frame;
};

static void keep_idle(struct vbi_buffers *buffers)
{
    buffers->idle_count = 0;
}

int vbi_shm_frames_open(struct vbi_shm_iface *iface)
{
    iface->buffers =
        (struct vbi_buffers){.batch = UINT32_MAX, .held_max = HELD_MAX, .repost = keep_idle};
    /* The peer could change a frame that lies in the ring, so the protocol may keep none. */
    iface->in_place = (struct vbi_buffers){.batch = UINT32_MAX, .repost = keep_idle};
    iface->in_place_frame = calloc(1, sizeof(struct vbi_frame) + iface->base.terms.frame_room);
    return iface->in_place_frame ? 0 : vbi_no_memory();
}

void vbi_shm_frames_close(struct vbi_shm_iface *iface)
{
    for (struct vbi_shm_buffer *buffer; (buffer = iface->every_buffer); free(buffer))
        iface->every_buffer = buffer->next;
    free(iface->in_place_frame);
}

/* The frame of @len bytes that @slot names, and the position after it. NULL if it is outside. */
static inline uint8_t *find_bulk(const struct vbi_shm_link *link, const struct vbi_shm_slot *slot,
                                 uint32_t len, uint64_t *end)
{
    uint64_t position = atomic_load_explicit(&slot->position, memory_order_relaxed);
    uint32_t offset = position % VBI_SHM_BULK_BYTES;
    if (len > FRAME_MAX || offset + vbi_shm_bulk_bytes(len) > VBI_SHM_BULK_BYTES)
        return NULL;
    *end = position + vbi_shm_bulk_bytes(len);
    return link->own->bulk + offset + VBI_SHM_LINE_BYTES - VBI_FRAME_HEAD;
}

static inline void free_bulk(struct vbi_shm_link *link, uint64_t end)
{
    VBI_SHM_STORE(link->own->bulk_freed, end);
    if (VBI_UNLIKELY(VBI_SHM_LOAD(link->peer->state) & VBI_SHM_WANTS_ROOM))
        vbi_shm_ring_news(link);
}

static inline void consume(struct vbi_shm_link *link, const struct vbi_shm_slot *slot)
{
    link->frames.arrivals++;
    if (slot == link->frames.mailbox)
        link->frames.has_turn = true;
    else
        link->frames.received++;
}

static VBI_NEVER_INLINE int64_t receive_long(struct vbi_shm_link *link,
                                             const struct vbi_shm_slot *slot,
                                             const struct vbi_expected_frame *expected,
                                             uint32_t len)
{
    uint64_t end = 0;
    const uint8_t *frame =
        len > VBI_SHM_SLOT_BYTES ? find_bulk(link, slot, len, &end) : slot->bytes;
    if (!frame)
        return VBI_GOT_NOTHING_HERE;
    vbi_copy(expected->body, frame + VBI_FRAME_HEAD, len - VBI_FRAME_HEAD);
    consume(link, slot);
    if (len > VBI_SHM_SLOT_BYTES)
        free_bulk(link, end);
    return len - VBI_FRAME_HEAD;
}

/* If the sender stalls, this gives up, and the frame is copied again once it is whole. */
static VBI_NEVER_INLINE int64_t receive_in_parts(struct vbi_shm_link *link,
                                                 const struct vbi_expected_frame *expected,
                                                 uint32_t len)
{
    const struct vbi_shm_slot *slot = &link->own->slots[link->frames.received % VBI_SHM_SLOTS];
    uint64_t end = 0, whole = (uint64_t)len << 32 | (link->frames.received + 1);
    const uint8_t *frame = len > VBI_SHM_SLOT_BYTES ? find_bulk(link, slot, len, &end) : NULL;
    uint32_t body_len = len - VBI_FRAME_HEAD;
    if (!frame || slot->head != htole64(expected->head) || body_len > expected->capacity ||
        link->frames.stalled_at == link->frames.received + 1)
        return VBI_GOT_NOTHING_HERE;
    for (uint32_t done = 0, looks = 0; done < body_len;) {
        uint32_t filled = VBI_SHM_LOAD(slot->filled);
        filled = VBI_SHM_LOAD(slot->stamp) == whole ? body_len : VBI_MIN(filled, body_len - 1);
        if (filled > done) {
            vbi_shm_note_acquire();
            vbi_copy((uint8_t *)expected->body + done, frame + VBI_FRAME_HEAD + done,
                     filled - done);
            done = filled;
        } else if (++looks == LOOKS_MAX) {
            link->frames.stalled_at = link->frames.received + 1;
            return VBI_GOT_NOTHING_HERE;
        }
    }
    consume(link, slot);
    free_bulk(link, end);
    return body_len;
}

/* Whether a poll would find nothing but frames of @link. */
static inline bool is_alone(const struct vbi_shm_link *link)
{
    const struct vbi_shm_iface *iface = link->iface;
    const struct vbi_node *first = iface->polled.ends.next;
    return first == iface->polled.ends.prev &&
           (first == &link->polled_node || first == &iface->polled.ends) &&
           link->queue.completed == link->queue.posted && !link->frames.room_awaited &&
           !vbi_shm_has_rung(iface, VBI_SHM_NEWS) && !vbi_shm_has_rung(iface, VBI_SHM_REQUESTS);
}

/* A look takes the line from a sender that is about to write it, so they are spaced out. */
static inline void relax(void)
{
#ifdef __x86_64__
    __builtin_ia32_pause();
#endif
}

int64_t vbi_shm_receive(struct vbi_lane *lane, const struct vbi_expected_frame *expected)
{
    struct vbi_shm_link *link = vbi_shm_link(lane->link);
    const struct vbi_shm_slot *slot;
    uint64_t stamp;
    for (unsigned looks = 0; !(slot = vbi_shm_peek(link, &stamp)); looks++) {
        if (VBI_UNLIKELY((uint32_t)stamp == ((link->frames.received + 1) ^ VBI_SHM_UNDER_WAY)))
            return receive_in_parts(link, expected, stamp >> 32);
        if (!looks && !is_alone(link))
            return VBI_GOT_NOTHING_HERE;
        if (looks == LOOKS_PER_RECEIVE)
            return VBI_GOT_NOTHING;
        relax();
    }
    vbi_shm_note_acquire();
    uint32_t len = stamp >> 32; /* That of a gated frame is too long for the ring. */
    uint64_t body_len = (uint64_t)len - VBI_FRAME_HEAD;
    if (VBI_UNLIKELY(vbi_load64(slot->bytes) != expected->head || len < VBI_FRAME_HEAD ||
                     body_len > expected->capacity))
        return VBI_GOT_NOTHING_HERE;
    if (VBI_UNLIKELY(!vbi_is_short(body_len)))
        return receive_long(link, slot, expected, len);
    consume(link, slot);
    vbi_copy(expected->body, slot->bytes + VBI_FRAME_HEAD, body_len);
    return (int64_t)body_len;
}

static struct vbi_frame *take_buffer(struct vbi_shm_iface *iface)
{
    struct vbi_frame *frame = iface->buffers.idle;
    if (VBI_LIKELY(frame)) {
        iface->buffers.idle = frame->next;
        return frame;
    }
    struct vbi_shm_buffer *buffer = calloc(1, sizeof *buffer + iface->base.terms.frame_room);
    if (!buffer)
        return NULL;
    buffer->next = iface->every_buffer;
    iface->every_buffer = buffer;
    buffer->frame = (struct vbi_frame){.buffers = &iface->buffers, .bytes = buffer->bytes};
    return &buffer->frame;
}

/* A frame that cannot be read becomes one of no known kind, for which the protocol ends the peer.
 */
static void deliver_one(struct vbi_shm_link *link, struct vbi_shm_slot *slot, uint32_t len)
{
    static const uint8_t unknown[VBI_FRAME_HEAD] = {UINT8_MAX};
    struct vbi_shm_iface *iface = link->iface;
    bool is_short = len >= VBI_FRAME_HEAD && len <= VBI_SHM_SLOT_BYTES;
    uint64_t end = 0;
    uint8_t *bytes = len > VBI_SHM_SLOT_BYTES ? find_bulk(link, slot, len, &end) : slot->bytes;
    if (!is_short && (len < VBI_FRAME_HEAD || !bytes)) {
        bytes = (uint8_t *)unknown;
        len = sizeof unknown;
    }
    if (end)
        memcpy(bytes, &slot->head, sizeof slot->head);
    struct vbi_frame *frame = is_short ? take_buffer(iface) : NULL;
    if (frame)
        memcpy(frame->bytes, slot->bytes, VBI_SHM_SLOT_BYTES);
    else
        *(frame = iface->in_place_frame) =
            (struct vbi_frame){.buffers = &iface->in_place, .bytes = bytes};
    frame->len = len;
    frame->buffers->held++;
    consume(link, slot);
    iface->base.terms.events->received(link->base.lanes, frame);
    if (end)
        free_bulk(link, end);
}

static bool are_cells_done(const struct vbi_shm_link *link, uint32_t gate)
{
    return gate - link->served - 1 >= VBI_SHM_CELLS;
}

/* False if one of the cells was refused, or the link has stopped. Then the frame is sent again. */
static VBI_NEVER_INLINE bool open_gate(struct vbi_shm_link *link)
{
    uint32_t gate = link->own->gates[link->frames.received % VBI_SHM_SLOTS];
    if (are_cells_done(link, gate))
        return true;
    vbi_shm_lock(link->iface);
    link->iface->program_turns += vbi_shm_respond_to(link);
    vbi_shm_unlock(link->iface);
    return are_cells_done(link, gate);
}

int vbi_shm_deliver(struct vbi_shm_link *link, bool drains)
{
    int count = 0;
    for (uint64_t bytes = 0;
         drains ? count < VBI_SHM_SLOTS : count < FRAMES_PER_POLL && bytes < BYTES_PER_POLL;
         count++) {
        uint64_t stamp;
        struct vbi_shm_slot *slot = vbi_shm_peek(link, &stamp);
        if (!slot)
            break;
        vbi_shm_note_acquire();
        if (VBI_UNLIKELY(stamp & VBI_SHM_GATED) && !open_gate(link))
            break;
        uint32_t len = (stamp & ~VBI_SHM_GATED) >> 32;
        deliver_one(link, slot, len);
        bytes += len;
    }
    return count;
}
