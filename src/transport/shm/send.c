#include "transport/shm/send.h"

#include "base/copy.h"
#include "base/wire.h"
#include "transport/shm/doorbell.h"
#include "transport/shm/fill.h"

enum {
    LAP_MIN = 64 * 1024,
    PARTS = 4,
    PART_MIN = 2048,
    NON_TEMPORAL_PARTS_MIN = 32 * 1024,
};

static void see_freed(struct vbi_shm_link *link)
{
    uint64_t freed = VBI_SHM_LOAD(link->peer->bulk_freed);
    vbi_shm_note_acquire();
    if (freed > link->frames.bulk_freed && freed <= link->frames.bulk_end)
        link->frames.bulk_freed = freed;
}

/*
 * An empty ring wraps early, to stay in few pages. That of a busy link does not, since lines that
 * the peer has only just read are slower to write.
 */
static bool should_wrap(struct vbi_shm_link *link, uint32_t bytes)
{
    const struct vbi_shm_frames *frames = &link->frames;
    uint64_t offset = frames->bulk_end - frames->bulk_lap;
    if (offset + bytes > VBI_SHM_BULK_BYTES)
        return true;
    if (offset / LAP_MIN == (offset + bytes) / LAP_MIN ||
        VBI_SHM_LOAD(link->peer->state) & VBI_SHM_POLLS)
        return false;
    see_freed(link);
    return frames->bulk_freed == frames->bulk_end;
}

/* Gives the body's place. If that is NULL, there is room once the peer has freed up to *@awaited.
 */
static uint8_t *reserve_bulk(struct vbi_shm_link *link, uint32_t len, uint64_t *awaited)
{
    struct vbi_shm_frames *frames = &link->frames;
    uint32_t bytes = vbi_shm_bulk_bytes(len);
    uint64_t lap = frames->bulk_lap, start = frames->bulk_end;
    if (should_wrap(link, bytes))
        start = lap += VBI_SHM_BULK_BYTES;
    if (start + bytes - frames->bulk_freed > VBI_SHM_BULK_BYTES)
        see_freed(link);
    if (frames->bulk_freed == frames->bulk_end) {
        frames->bulk_freed = start;
    } else if (start + bytes - frames->bulk_freed > VBI_SHM_BULK_BYTES) {
        *awaited = VBI_MIN(start + bytes - VBI_SHM_BULK_BYTES, frames->bulk_end);
        return NULL;
    }
    frames->reserved_len = len;
    frames->bulk_lap = lap;
    frames->bulk_end = start;
    return link->peer->bulk + (start - lap) + VBI_SHM_LINE_BYTES;
}

bool vbi_shm_has_gained_room(struct vbi_shm_link *link)
{
    if (VBI_SHM_LOAD(link->peer->bulk_freed) < link->frames.room_awaited)
        return false;
    link->frames.room_awaited = 0;
    return true;
}

static inline struct vbi_shm_slot *slot_to_send(const struct vbi_shm_link *link)
{
    return &link->peer->slots[link->frames.sent % VBI_SHM_SLOTS];
}

static inline uint8_t *begin_short(struct vbi_shm_slot *slot, uint64_t head)
{
    vbi_store64(slot->bytes, head);
    return slot->bytes + VBI_FRAME_HEAD;
}

static uint8_t *reserve_any(struct vbi_shm_link *link, uint64_t head, uint32_t len,
                            uint64_t *awaited)
{
    link->frames.reserved_head = head;
    return len <= VBI_SHM_SLOT_BYTES ? begin_short(slot_to_send(link), head)
                                     : reserve_bulk(link, len, awaited);
}

static VBI_NEVER_INLINE uint8_t *reserve_slowly(struct vbi_shm_link *link, uint64_t head,
                                                uint32_t len)
{
    if (link->base.lanes[0].is_busy)
        return NULL;
    if (len <= VBI_SHM_SLOT_BYTES || vbi_shm_peer_has_left(link)) {
        vbi_shm_fail_for_leaving(link);
        return NULL;
    }
    uint8_t *body = reserve_any(link, head, len, &link->frames.room_awaited);
    if (!body)
        vbi_shm_attend(link);
    return body;
}

uint8_t *vbi_shm_reserve(struct vbi_lane *lane, uint64_t head, uint32_t len)
{
    struct vbi_shm_link *link = vbi_shm_link(lane->link);
    if (len > VBI_SHM_SLOT_BYTES || VBI_UNLIKELY(lane->is_busy || vbi_shm_peer_has_left(link)))
        return reserve_slowly(link, head, len);
    return begin_short(link->frames.has_turn ? link->frames.mailbox : slot_to_send(link), head);
}

static inline void describe_bulk(const struct vbi_shm_link *link, struct vbi_shm_slot *slot)
{
    slot->head = htole64(link->frames.reserved_head);
    atomic_store_explicit(&slot->position, link->frames.bulk_end, memory_order_relaxed);
}

/* A receiver that waits for this frame copies each part out while we copy the next in. */
static void fill_in_parts(struct vbi_shm_link *link, uint8_t *to, const uint8_t *from, size_t len)
{
    struct vbi_shm_slot *slot = slot_to_send(link);
    size_t part = VBI_MAX(VBI_ROUND_UP(len / PARTS, VBI_SHM_LINE_BYTES), PART_MIN), done = 0;
    for (; len - done > part; done += part) {
        vbi_shm_fill(&link->fills, to + done, from + done, part);
        VBI_SHM_STORE(slot->filled, done + part);
        if (done)
            continue;
        describe_bulk(link, slot);
        VBI_SHM_STORE(slot->stamp, (uint64_t)link->frames.reserved_len << 32 |
                                       ((link->frames.sent + 1) ^ VBI_SHM_UNDER_WAY));
    }
    vbi_shm_fill(&link->fills, to + done, from + done, len - done);
}

/*
 * Parts hasten a reply. In a stream the receiver has the last frame to copy meanwhile. Each part of
 * non-temporal stores ends in a fence, which only a long one is worth.
 */
static bool is_worth_parts(struct vbi_shm_link *link, size_t len)
{
    struct vbi_shm_frames *frames = &link->frames;
    bool follows_arrival = frames->arrivals != frames->arrivals_before;
    bool is_reply = follows_arrival && frames->followed_arrival; /* One may be a mere report. */
    frames->arrivals_before = frames->arrivals;
    frames->followed_arrival = follows_arrival;
    return is_reply && VBI_FRAME_HEAD + len == frames->reserved_len &&
           len >= (link->fills.prefers_other ? NON_TEMPORAL_PARTS_MIN : 2 * PART_MIN);
}

void vbi_shm_fill_frame(struct vbi_lane *lane, uint8_t *to, const void *from, size_t len)
{
    struct vbi_shm_link *link = vbi_shm_link(lane->link);
    if (is_worth_parts(link, len))
        fill_in_parts(link, to, from, len);
    else
        vbi_shm_fill(&link->fills, to, from, len);
}

static VBI_ALWAYS_INLINE void publish(struct vbi_shm_link *link, uint32_t len, uint64_t flag)
{
    struct vbi_shm_frames *frames = &link->frames;
    struct vbi_shm_slot *slot = slot_to_send(link);
    if (VBI_UNLIKELY(len > VBI_SHM_SLOT_BYTES)) {
        describe_bulk(link, slot);
        frames->bulk_end += vbi_shm_bulk_bytes(len);
    }
    VBI_SHM_STORE(slot->stamp, flag | (uint64_t)len << 32 | ++frames->sent);
    vbi_shm_notify(link);
}

static VBI_ALWAYS_INLINE void commit(struct vbi_shm_link *link, uint32_t len)
{
    struct vbi_shm_frames *frames = &link->frames;
    if (!frames->has_turn || len > VBI_SHM_SLOT_BYTES) {
        publish(link, len, 0);
        return;
    }
    frames->has_turn = false;
    VBI_SHM_STORE(frames->mailbox->stamp,
                  frames->mailbox_flag | (uint64_t)len << 32 | frames->sent);
    vbi_shm_notify(link);
}

void vbi_shm_commit(struct vbi_lane *lane, uint32_t len)
{
    commit(vbi_shm_link(lane->link), len);
}

/* With no pause between the stores, a receiver that polls the line cannot take it back half way. */
bool vbi_shm_write_short(struct vbi_lane *lane, uint64_t head, const void *body, uint32_t body_len)
{
    struct vbi_shm_link *link = vbi_shm_link(lane->link);
    if (VBI_UNLIKELY(!vbi_is_short(body_len) || lane->is_busy || vbi_shm_peer_has_left(link)))
        return false;
    uint8_t *to =
        begin_short(link->frames.has_turn ? link->frames.mailbox : slot_to_send(link), head);
    vbi_copy(to, body, body_len);
    commit(link, VBI_FRAME_HEAD + body_len);
    return true;
}

bool vbi_shm_write_frame(struct vbi_shm_link *link, const struct vbi_piece pieces[2])
{
    const struct vbi_shm_requester *requester = &link->requester;
    uint32_t len = pieces[0].len + pieces[1].len;
    uint8_t *body = reserve_any(link, vbi_load64(pieces[0].bytes), len, &(uint64_t){0});
    if (!body)
        return false;
    size_t first_len = pieces[0].len - VBI_FRAME_HEAD;
    vbi_shm_fill(&link->fills, body, pieces[0].bytes + VBI_FRAME_HEAD, first_len);
    vbi_shm_fill(&link->fills, body + first_len, pieces[1].bytes, pieces[1].len);
    bool is_gated = requester->asked != requester->answered;
    if (is_gated)
        atomic_store_explicit(&link->peer->gates[link->frames.sent % VBI_SHM_SLOTS],
                              requester->asked, memory_order_relaxed);
    publish(link, len, is_gated ? VBI_SHM_GATED : 0);
    return true;
}
