#include "transport/tcp/send_queue.h"

#include "transport/region.h"
#include "transport/tcp/access.h"
#include "transport/tcp/output.h"

#define PAUSE_NS (10 * VBI_US) /* beside which a system call costs little */
#define HOLD_NS (50 * VBI_US)  /* while the posts go on */
#define TAIL_NS (100 * VBI_US) /* on a link whose program has lately left a tail */
#define GATHERED_BYTES_MAX (60 * VBI_KIB)
enum {
    GATHERED_MAX = VBI_TCP_CREDITS / 2,
    WORTH_GATHERING = 8, /* records */
    LONE_AT_FIRST = 3,
    LONE_AFTER_TAIL = 16,
};

/* Gathering */

static void send_gathered(struct vbi_tcp_link *link)
{
    struct vbi_tcp_gathering *gathering = &link->gathering;
    if (vbi_listed(&gathering->node) && gathering->records >= WORTH_GATHERING)
        gathering->lone = VBI_MAX(gathering->lone / 2, 1);
    vbi_tcp_flush(link);
}

void vbi_tcp_end_burst(struct vbi_tcp_iface *iface)
{
    iface->burst++;
    for (struct vbi_tcp_link *link;
         (link = VBI_FIRST(&iface->gathering, struct vbi_tcp_link, gathering.node));)
        send_gathered(link);
}

void vbi_tcp_send_tails(struct vbi_tcp_iface *iface, int64_t now)
{
    for (struct vbi_tcp_link *link;
         (link = VBI_FIRST(&iface->gathering, struct vbi_tcp_link, gathering.node));) {
        if (now - iface->posted_at > PAUSE_NS)
            link->gathering.lone = LONE_AFTER_TAIL;
        vbi_tcp_flush(link);
    }
}

static bool is_lone(struct vbi_tcp_link *link)
{
    struct vbi_tcp_iface *iface = link->iface;
    struct vbi_tcp_gathering *gathering = &link->gathering;
    if (gathering->burst != iface->burst)
        gathering->posts = 0;
    gathering->burst = iface->burst;
    if (!gathering->lone)
        gathering->lone = LONE_AT_FIRST;
    gathering->posts += gathering->posts <= LONE_AFTER_TAIL;
    return gathering->posts <= gathering->lone;
}

/* False if so much has gathered that it should leave now. */
static bool hold(struct vbi_tcp_link *link, uint64_t len, int64_t now)
{
    struct vbi_tcp_iface *iface = link->iface;
    struct vbi_tcp_gathering *gathering = &link->gathering;
    if (!vbi_listed(&gathering->node)) {
        if (len >= GATHERED_BYTES_MAX)
            return false;
        gathering->records = gathering->bytes = 0;
        gathering->since = now;
        vbi_append(&iface->gathering, &gathering->node);
        int64_t due = now + (gathering->lone == LONE_AFTER_TAIL ? TAIL_NS : VBI_TCP_AWAY_NS);
        if (iface->timer_at > due)
            vbi_tcp_set_timer(iface, due);
    }
    gathering->bytes += len;
    return ++gathering->records < GATHERED_MAX && gathering->bytes < GATHERED_BYTES_MAX &&
           now - gathering->since < HOLD_NS;
}

/* Such a post leaves at once, whatever the time. */
static bool begins_burst(const struct vbi_tcp_link *link, bool has_more)
{
    return link->gathering.burst != link->iface->burst && !has_more;
}

static void send_or_hold(struct vbi_tcp_link *link, uint64_t len, bool has_more)
{
    struct vbi_tcp_iface *iface = link->iface;
    int64_t now = begins_burst(link, has_more) ? iface->posted_at : vbi_now();
    iface->burst += now - iface->posted_at > PAUSE_NS;
    if ((is_lone(link) && !has_more) || !hold(link, len, now)) {
        send_gathered(link);
        now = vbi_now(); /* Our own system call is no pause. */
    }
    iface->posted_at = iface->active_at = now;
    iface->rests_until = 0;
}

/* Requests */

/* Take the next id. NULL if the link can carry nothing more, which the next poll reports. */
static struct vbi_tcp_record *open_request(struct vbi_tcp_link *link, enum vbi_tcp_stage stage)
{
    link->queue.posted++;
    if (VBI_UNLIKELY(link->state == VBI_TCP_ENDED)) {
        link->iface->rests_until = 0;
        vbi_tcp_announce(link);
        return NULL;
    }
    struct vbi_tcp_record *request = vbi_tcp_record_take(link);
    if (!request)
        return NULL;
    request->stage = stage;
    *(link->oldest ? &link->newest->next_open : &link->oldest) = request;
    return link->newest = request;
}

static void ask_for_ack(struct vbi_tcp_link *link)
{
    struct vbi_tcp_output *out = &link->out;
    if (link->state != VBI_TCP_OPEN || !link->oldest)
        return;
    if (link->asked != link->queue.posted) {
        bool is_untouched = out->first && (out->last != out->first || !out->written);
        if (is_untouched && out->last->stage == VBI_TCP_UNWRITTEN)
            out->last->head[VBI_TCP_FLAGS_AT] |= VBI_TCP_ACK_NOW;
        else
            vbi_tcp_queue_ack(link, VBI_TCP_ACK_NOW);
        link->asked = link->queue.posted;
    }
    send_gathered(link);
}

static void post_local(struct vbi_tcp_link *link, const struct vbi_request *request)
{
    static const unsigned rights[] = {[VBI_BIND_FOR_READS] = VBI_ACCESS_READ,
                                      [VBI_BIND_FOR_WRITES] = VBI_ACCESS_WRITE,
                                      [VBI_INVALIDATE] = 0};
    if (request->opcode != VBI_FENCE)
        vbi_tcp_bind_window(request->window, request->pieces, rights[request->opcode]);
    link->asked += link->asked == link->queue.posted;
    struct vbi_tcp_record *record = open_request(link, VBI_TCP_LOCAL);
    if (record && record == link->oldest)
        vbi_tcp_complete(link);
    else if (request->flags & VBI_SIGNAL)
        ask_for_ack(link);
    link->iface->rests_until = 0;
}

/* Unregistered memory may not be mapped, and only the kernel finds that out safely. */
static void expect_response(struct vbi_tcp_link *link, struct vbi_tcp_record *record,
                            const struct vbi_piece *sink)
{
    record->has_response = true;
    record->sink = (struct iovec){sink->bytes, sink->len};
    record->is_direct =
        sink->len >= VBI_TCP_LONG_BYTES || (sink->registration && !vbi_region_of_piece(sink)->len);
    link->direct_reads += record->is_direct;
}

static void post_remote(struct vbi_tcp_link *link, const struct vbi_request *request)
{
    static const uint8_t types[] = {[VBI_SEND] = VBI_TCP_SEND,
                                    [VBI_WRITE] = VBI_TCP_WRITE,
                                    [VBI_READ] = VBI_TCP_READ,
                                    [VBI_FETCH_ADD] = VBI_TCP_FETCH_ADD,
                                    [VBI_COMPARE_SWAP] = VBI_TCP_COMPARE_SWAP};
    const struct vbi_piece *pieces = request->pieces;
    struct vbi_tcp_record *record = open_request(link, VBI_TCP_UNWRITTEN);
    if (!record || link->state != VBI_TCP_OPEN)
        return;
    struct vbi_tcp_head head = {.type = types[request->opcode],
                                .len = pieces[0].len + pieces[1].len,
                                .key = request->secret,
                                .address = request->address,
                                .operand = request->operand,
                                .desired = request->desired};
    if ((request->opcode == VBI_WRITE || request->opcode == VBI_READ) && !request->secret) {
        head.flags = VBI_TCP_BY_WINDOW;
        head.key = request->rkey;
    }
    if (request->opcode > VBI_WRITE) {
        expect_response(link, record, pieces);
    } else {
        record->source = pieces[0].registration ? VBI_TCP_FROM_PIECES : VBI_TCP_FROM_INLINE;
        for (int i = 0; i < 2; i++)
            record->pieces[i] = (struct iovec){pieces[i].bytes, pieces[i].len};
    }
    if (request->opcode == VBI_SEND ? pieces[1].len > 0
                                    : pieces[0].registration && request->flags & VBI_SIGNAL) {
        head.flags |= VBI_TCP_ACK_NOW;
        link->asked = link->queue.posted;
    }
    vbi_tcp_queue(link, record, &head);
    send_or_hold(link, record->has_response ? 0 : head.len, request->flags & VBI_MORE);
}

void vbi_tcp_post(struct vbi_lane *lane, const struct vbi_request *request)
{
    struct vbi_tcp_link *link = vbi_tcp_link(lane->link);
    vbi_tcp_lock(link->iface);
    if (request->opcode <= VBI_COMPARE_SWAP)
        post_remote(link, request);
    else
        post_local(link, request);
    vbi_tcp_unlock(link->iface);
}

static int post_inline(struct vbi_lane *lane, const void *frame, uint32_t len, bool has_more)
{
    struct vbi_tcp_link *link = vbi_tcp_link(lane->link);
    vbi_tcp_lock(link->iface);
    bool goes_ahead =
        begins_burst(link, has_more) && link->state == VBI_TCP_OPEN && !link->out.first;
    size_t written = goes_ahead ? vbi_tcp_write_ahead(link, frame, len) : 0;
    struct vbi_tcp_record *record = open_request(link, VBI_TCP_UNWRITTEN);
    if (VBI_LIKELY(record && link->state == VBI_TCP_OPEN)) {
        record->source = VBI_TCP_FROM_INLINE;
        record->pieces[0] = (struct iovec){(void *)frame, len};
        vbi_tcp_queue(link, record, &(struct vbi_tcp_head){.type = VBI_TCP_SEND, .len = len});
        if (written)
            vbi_tcp_count_written(link, written);
        send_or_hold(link, len, has_more);
    }
    vbi_tcp_unlock(link->iface);
    return 0;
}

int vbi_tcp_send_inline(struct vbi_lane *lane, const void *frame, uint32_t len)
{
    return post_inline(lane, frame, len, false);
}

int vbi_tcp_stage_inline(struct vbi_lane *lane, const void *frame, uint32_t len)
{
    return post_inline(lane, frame, len, true);
}

void vbi_tcp_confirm(struct vbi_lane *lane)
{
    struct vbi_tcp_link *link = vbi_tcp_link(lane->link);
    vbi_tcp_lock(link->iface);
    ask_for_ack(link);
    vbi_tcp_unlock(link->iface);
}

void vbi_tcp_ring(struct vbi_iface *base)
{
    struct vbi_tcp_iface *iface = vbi_tcp_iface(base);
    if (!atomic_load_explicit(&iface->link_count, memory_order_relaxed))
        return;
    vbi_tcp_lock(iface);
    vbi_tcp_end_burst(iface);
    vbi_tcp_unlock(iface);
}
