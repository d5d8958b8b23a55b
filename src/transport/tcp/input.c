#include "transport/tcp/input.h"

#include "base/copy.h"
#include "transport/tcp/access.h"
#include "transport/tcp/output.h"

#include <sys/socket.h>

#define TURN_BYTES (2 * VBI_MIB) /* then other links have theirs */
#define ACK_EVERY_BYTES (256 * VBI_KIB)
enum {
    ACK_EVERY = VBI_TCP_REQUESTS_MAX / 4,
    FRAMES_MAX = VBI_TCP_CREDITS + VBI_TCP_RESERVE + VBI_RESERVE_ONCE,
    FRAME_OVERHEAD_MAX = 512, /* its headers and keys, or all of a frame that is no message */
    READS_PER_TURN = 64,
    PEEK_BYTES = 256, /* behind a long payload, since another may follow */
};

static bool is_reading(const struct vbi_tcp_link *link)
{
    return link->state == VBI_TCP_OPEN || link->state == VBI_TCP_DRAINING;
}

static void violate(struct vbi_tcp_link *link, const char *text)
{
    vbi_tcp_end(link, VBI_PEER_VIOLATED, text);
}

/* The peer's requests */

static void count_executed(struct vbi_tcp_link *link)
{
    struct vbi_tcp_input *in = &link->in;
    in->executed++;
    in->unacked_bytes += in->head.len;
    in->must_ack |= in->head.flags & VBI_TCP_ACK_NOW || in->unacked_bytes >= ACK_EVERY_BYTES ||
                    in->executed - link->out.queued_ack >= ACK_EVERY;
}

/* A frame that is all there, in the @len @bytes, goes straight to a receive that waits for it. */
static bool give_to_receive(struct vbi_tcp_link *link, const uint8_t *bytes, size_t len)
{
    struct vbi_tcp_input *in = &link->in;
    if (!in->expected || link->arrived || len < in->head.len ||
        !vbi_tcp_is_expected(in->expected, bytes, in->head.len))
        return false;
    in->expected_len = in->head.len - VBI_FRAME_HEAD;
    vbi_copy(in->expected->body, bytes + VBI_FRAME_HEAD, in->expected_len);
    in->expected = NULL;
    in->was_long = in->head.len >= VBI_TCP_LONG_BYTES;
    count_executed(link);
    return true;
}

static bool exceeds_window(const struct vbi_tcp_link *link)
{
    uint64_t most = atomic_load_explicit(&link->base.unread_max, memory_order_relaxed);
    return most && link->arrived_bytes + link->in.head.len >
                       most + (uint64_t)FRAMES_MAX * FRAME_OVERHEAD_MAX;
}

static void begin_send(struct vbi_tcp_link *link)
{
    if (link->arrived_count >= FRAMES_MAX)
        violate(link, "it sent more frames than its credits allow");
    else if (exceeds_window(link))
        violate(link, "it sent more bytes than its window allows");
    else if (!(link->in.frame = vbi_tcp_pool_take(&link->iface->pool, link->in.head.len)))
        vbi_tcp_end_by_errno(link, ENOMEM);
    else
        link->in.left = link->in.head.len;
}

static void finish_send(struct vbi_tcp_link *link)
{
    *link->arrived_end = link->in.frame;
    link->arrived_end = &link->in.frame->next;
    link->arrived_count++;
    link->arrived_bytes += link->in.frame->len;
    link->in.frame = NULL;
    vbi_tcp_announce(link);
}

/* The bytes of a short one lie just before @head_end. */
static void begin_write(struct vbi_tcp_link *link, const uint8_t *head_end)
{
    const struct vbi_tcp_head *head = &link->in.head;
    if (head->len > VBI_TCP_SHORT_MAX) {
        link->in.left = head->len;
    } else if (vbi_tcp_enter(link, head)) {
        vbi_copy_once((void *)(uintptr_t)head->address, head_end - head->len, head->len);
        vbi_tcp_leave(link, head);
        count_executed(link);
    } else {
        vbi_tcp_refuse(link);
    }
}

/* A short response is copied from @bytes. A longer one is taken from memory as it is written. */
static void respond(struct vbi_tcp_link *link, const uint8_t *bytes)
{
    const struct vbi_tcp_head *head = &link->in.head;
    struct vbi_tcp_record *record = vbi_tcp_record_take(link);
    if (!record)
        return;
    vbi_tcp_queue(link, record, &(struct vbi_tcp_head){.type = VBI_TCP_RESPONSE, .len = head->len});
    if (head->len <= VBI_TCP_SHORT_MAX) {
        vbi_copy(record->head + record->head_len, bytes, head->len);
        record->head_len += head->len;
    } else {
        record->source =
            head->flags & VBI_TCP_BY_WINDOW ? VBI_TCP_FROM_WINDOW : VBI_TCP_FROM_REGION;
        record->key = head->key;
        record->pieces[0] = (struct iovec){(void *)(uintptr_t)head->address, head->len};
    }
    count_executed(link);
    link->in.must_ack = true;
}

static void serve_read(struct vbi_tcp_link *link)
{
    const struct vbi_tcp_head *head = &link->in.head;
    uint8_t bytes[VBI_TCP_SHORT_MAX];
    if (!vbi_tcp_enter(link, head)) {
        vbi_tcp_refuse(link);
        return;
    }
    if (head->len <= sizeof bytes)
        vbi_copy(bytes, (const void *)(uintptr_t)head->address, head->len);
    vbi_tcp_leave(link, head);
    respond(link, bytes);
}

static void serve_atomic(struct vbi_tcp_link *link)
{
    const struct vbi_tcp_head *head = &link->in.head;
    struct vbi_request request = {.opcode = head->type == VBI_TCP_FETCH_ADD ? VBI_FETCH_ADD
                                                                            : VBI_COMPARE_SWAP,
                                  .secret = head->key,
                                  .address = head->address,
                                  .operand = head->operand,
                                  .desired = head->desired};
    uint64_t old = 0;
    uint8_t bytes[VBI_TCP_SHORT_MAX] = {0};
    enum vbi_failure failure = vbi_key_atomic(&link->iface->domain->keys, &request, &old);
    vbi_store64(bytes, old);
    if (failure == VBI_WORKING)
        respond(link, bytes);
    else if (failure == VBI_ACCESS_REFUSED)
        vbi_tcp_refuse(link);
    else
        vbi_tcp_end(link, failure, "the card that does a region's atomics failed");
}

/* The peer's answers */

static void take_ack(struct vbi_tcp_link *link, uint32_t ack)
{
    for (; link->in.acked != ack; link->in.acked++) {
        if (!link->oldest || link->oldest->stage != VBI_TCP_AWAITS_ACK) {
            violate(link, "it acknowledged a request that it cannot have carried out");
            return;
        }
        vbi_tcp_complete(link);
    }
}

static void finish_response(struct vbi_tcp_link *link)
{
    struct vbi_tcp_record *request = link->oldest;
    request->stage = VBI_TCP_AWAITS_ACK;
    link->direct_reads -= request->is_direct;
    if (request->head[0] != VBI_TCP_READ) {
        uint64_t old = vbi_load64(request->sink.iov_base);
        memcpy(request->sink.iov_base, &old, sizeof old);
    }
}

static void begin_response(struct vbi_tcp_link *link)
{
    const struct vbi_tcp_record *request = link->oldest;
    if (!request || request->stage != VBI_TCP_AWAITS_RESPONSE ||
        request->sink.iov_len != link->in.head.len)
        violate(link, "it sent a response that was not asked for");
    else if (!(link->in.left = link->in.head.len))
        finish_response(link);
}

static void take_nak(struct vbi_tcp_link *link)
{
    if (link->oldest && link->oldest->head[0] != VBI_TCP_SEND)
        vbi_tcp_end(link, VBI_ACCESS_REFUSED, "the peer refused access to its memory");
    else
        violate(link, "it refused a request that was not made");
}

/* Records */

/* The head has @len bytes, and @more follow it. Gives how many of those it has used. */
static size_t begin_record(struct vbi_tcp_link *link, const uint8_t *bytes, unsigned len,
                           size_t more)
{
    struct vbi_tcp_input *in = &link->in;
    if (!vbi_tcp_head_read(bytes, &in->head)) {
        violate(link, "it sent a record of an unknown kind or the wrong length");
        return 0;
    }
    take_ack(link, in->head.ack);
    if (in->head.type < VBI_TCP_RESPONSE && link->state == VBI_TCP_OPEN &&
        in->executed - link->out.sent_ack >= VBI_TCP_REQUESTS_MAX)
        violate(link, "it has more requests open than it may");
    if (!is_reading(link))
        return 0;
    switch (in->head.type) {
    case VBI_TCP_SEND:
        if (give_to_receive(link, bytes + len, more))
            return in->head.len;
        begin_send(link);
        break;
    case VBI_TCP_WRITE:
        begin_write(link, bytes + len);
        break;
    case VBI_TCP_READ:
        serve_read(link);
        break;
    case VBI_TCP_RESPONSE:
        begin_response(link);
        break;
    case VBI_TCP_ACK:
        in->must_ack |= in->head.flags & VBI_TCP_ACK_NOW;
        break;
    case VBI_TCP_NAK:
        take_nak(link);
        break;
    default:
        serve_atomic(link);
    }
    if (in->left)
        in->was_long = in->left >= VBI_TCP_LONG_BYTES;
    return 0;
}

static unsigned head_bytes_missing(const struct vbi_tcp_input *in)
{
    bool knows_len = in->partial_len >= VBI_TCP_HEAD_MIN;
    return (knows_len ? vbi_tcp_head_len(in->partial) : VBI_TCP_HEAD_MIN) - in->partial_len;
}

/* Like parse_payload(), it gives how many of the bytes it has used. */
static size_t parse_head(struct vbi_tcp_link *link, const uint8_t *bytes, size_t len)
{
    struct vbi_tcp_input *in = &link->in;
    unsigned head_len = !in->partial_len && len >= VBI_TCP_HEAD_MIN ? vbi_tcp_head_len(bytes) : 0;
    if (VBI_LIKELY(head_len && head_len <= len))
        return head_len + begin_record(link, bytes, head_len, len - head_len);
    size_t used = VBI_MIN(len, head_bytes_missing(in));
    memcpy(in->partial + in->partial_len, bytes, used);
    in->partial_len += used;
    if (!head_bytes_missing(in)) {
        head_len = in->partial_len;
        in->partial_len = 0;
        begin_record(link, in->partial, head_len, 0);
    }
    return used;
}

/* Find where the rest of the payload goes. A WRITE is checked each time, and may be refused. */
static bool open_sink(struct vbi_tcp_link *link, uint8_t **sink)
{
    const struct vbi_tcp_input *in = &link->in;
    uintptr_t start = in->head.address;
    if (in->head.type == VBI_TCP_SEND) {
        start = (uintptr_t)in->frame->bytes;
    } else if (in->head.type == VBI_TCP_RESPONSE) {
        start = (uintptr_t)link->oldest->sink.iov_base;
    } else if (!vbi_tcp_enter(link, &in->head)) {
        vbi_tcp_refuse(link);
        return false;
    }
    *sink = (uint8_t *)(start + (in->head.len - in->left));
    return true;
}

static void close_sink(struct vbi_tcp_link *link, size_t filled)
{
    struct vbi_tcp_input *in = &link->in;
    if (in->head.type == VBI_TCP_WRITE)
        vbi_tcp_leave(link, &in->head);
    in->left -= filled;
    if (in->left)
        return;
    if (in->head.type == VBI_TCP_SEND)
        finish_send(link);
    if (in->head.type == VBI_TCP_RESPONSE)
        finish_response(link);
    else
        count_executed(link);
}

static size_t parse_payload(struct vbi_tcp_link *link, const uint8_t *bytes, size_t len)
{
    uint8_t *sink;
    size_t used = VBI_MIN(len, link->in.left);
    if (open_sink(link, &sink)) {
        vbi_copy(sink, bytes, used);
        close_sink(link, used);
    }
    return used;
}

void vbi_tcp_parse(struct vbi_tcp_link *link, const uint8_t *bytes, size_t len)
{
    for (size_t at = 0; at < len && is_reading(link);)
        at += (link->in.left ? parse_payload : parse_head)(link, bytes + at, len - at);
}

/* The socket */

/* How far to read beyond the current payload. Payloads that are read ahead have to be copied. */
static size_t read_ahead(const struct vbi_tcp_link *link)
{
    if (link->direct_reads && is_reading(link))
        return head_bytes_missing(&link->in);
    return link->in.was_long && is_reading(link) ? PEEK_BYTES : VBI_TCP_SCRATCH_BYTES;
}

/* One system call. Gives its bytes or a negative errno value, and says whether more may wait. */
static ssize_t read_once(struct vbi_tcp_link *link, bool *may_have_more)
{
    uint8_t *sink = NULL, *scratch = link->iface->scratch;
    size_t direct = is_reading(link) && link->in.left && open_sink(link, &sink) ? link->in.left : 0;
    if (link->state == VBI_TCP_ENDED)
        return 0;
    struct iovec parts[] = {{sink, VBI_MIN(direct, TURN_BYTES)},
                            {scratch, direct > TURN_BYTES ? 0 : read_ahead(link)}};
    ssize_t got = direct ? recvmsg(link->fd, &(struct msghdr){.msg_iov = parts, .msg_iovlen = 2},
                                   MSG_DONTWAIT)
                         : recv(link->fd, scratch, parts[1].iov_len, MSG_DONTWAIT);
    if (got < 0)
        got = -errno;
    size_t len = VBI_MAX(got, 0), filled = VBI_MIN(len, parts[0].iov_len);
    if (direct)
        close_sink(link, filled);
    vbi_tcp_parse(link, scratch, len - filled);
    *may_have_more = len == parts[0].iov_len + parts[1].iov_len;
    return got;
}

bool vbi_tcp_read(struct vbi_tcp_link *link)
{
    size_t total = 0;
    bool may_have_more = true;
    for (int i = 0; i < READS_PER_TURN && total < TURN_BYTES && may_have_more; i++) {
        ssize_t got = read_once(link, &may_have_more);
        if (got == -EAGAIN || got == -EINTR)
            break;
        if (got == -EFAULT && link->in.head.type == VBI_TCP_WRITE) {
            vbi_tcp_refuse(link);
            return true;
        }
        if (got <= 0) {
            vbi_tcp_end_by_errno(link, (int)-got);
            return true;
        }
        total += got;
    }
    return total > 0;
}
