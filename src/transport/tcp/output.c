#include "transport/tcp/output.h"

#include "base/copy.h"
#include "transport/tcp/access.h"

#include <sys/socket.h>

/* Then other links have their turn, and a region that is being freed is let go. */
#define TURN_BYTES (2 * VBI_MIB)
enum {
    FLAGS = MSG_DONTWAIT | MSG_NOSIGNAL,
    PARTS_MAX = 256,
    PARTS_OF_A_RECORD = 3,
    COPIED_MAX = VBI_TCP_HEAD_MAX + VBI_INLINE_MAX, /* of a record */
};

/* The bytes of one system call. Heads and inline payloads are copied to the scratch buffer. */
struct batch {
    struct iovec parts[PARTS_MAX];
    unsigned count;
    uint8_t *scratch;
    size_t copied;
    uint64_t len;
    uint64_t skip;   /* what was written earlier */
    uint64_t secret; /* of the region that has been entered, or 0 */
};

void vbi_tcp_queue(struct vbi_tcp_link *link, struct vbi_tcp_record *record,
                   struct vbi_tcp_head *head)
{
    struct vbi_tcp_output *out = &link->out;
    record->ack = head->ack = out->queued_ack = link->in.executed;
    record->head_len = vbi_tcp_head_write(record->head, head);
    *(out->first ? &out->last->next : &out->first) = record;
    out->last = record;
    link->in.unacked_bytes = 0;
    vbi_unlist(&link->owing_node);
}

static void queue_bare(struct vbi_tcp_link *link, enum vbi_tcp_type type, uint8_t flags)
{
    struct vbi_tcp_record *record = vbi_tcp_record_take(link);
    if (record)
        vbi_tcp_queue(link, record, &(struct vbi_tcp_head){.type = type, .flags = flags});
}

void vbi_tcp_queue_ack(struct vbi_tcp_link *link, uint8_t flags)
{
    vbi_unlist(&link->owing_node);
    if (link->state == VBI_TCP_OPEN && (flags || link->out.queued_ack != link->in.executed))
        queue_bare(link, VBI_TCP_ACK, flags);
}

void vbi_tcp_refuse(struct vbi_tcp_link *link)
{
    struct vbi_tcp_iface *iface = link->iface;
    link->state = VBI_TCP_REFUSING;
    link->refuses_until = vbi_now() + iface->timeout_ns;
    iface->refusal_due_at = VBI_MIN(iface->refusal_due_at, link->refuses_until);
    vbi_tcp_announce(link); /* A program that sleeps has to learn of the deadline. */
    queue_bare(link, VBI_TCP_NAK, 0);
}

void vbi_tcp_expire_refusals(struct vbi_tcp_iface *iface, int64_t now)
{
    iface->refusal_due_at = VBI_NEVER;
    VBI_EACH (link, &iface->links, struct vbi_tcp_link, node) {
        if (link->state == VBI_TCP_REFUSING && link->refuses_until <= now)
            vbi_tcp_end(link, VBI_PATH_FAILED, "the peer did not close after a refusal");
        else if (link->state == VBI_TCP_REFUSING)
            iface->refusal_due_at = VBI_MIN(iface->refusal_due_at, link->refuses_until);
    }
}

/* The first record is a response whose memory is closed or unmapped. Its read is refused after all.
 */
static void withdraw_response(struct vbi_tcp_link *link)
{
    struct vbi_tcp_record *response = link->out.first;
    link->in.executed = response->ack;
    response->source = VBI_TCP_FROM_ZEROS;
    vbi_tcp_drop_output(link, link->out.written > 0);
    vbi_tcp_refuse(link);
}

static void add(struct batch *batch, const void *bytes, uint64_t len, bool is_copied)
{
    uint64_t skipped = VBI_MIN(batch->skip, len);
    batch->skip -= skipped;
    len = VBI_MIN(len - skipped, TURN_BYTES - batch->len);
    if (!len)
        return;
    uint8_t *from = (uint8_t *)bytes + skipped;
    if (is_copied) {
        vbi_copy(batch->scratch + batch->copied, from, len);
        from = batch->scratch + batch->copied;
        batch->copied += len;
    }
    batch->len += len;
    struct iovec *last = batch->count ? &batch->parts[batch->count - 1] : NULL;
    if (last && (uint8_t *)last->iov_base + last->iov_len == from)
        last->iov_len += len;
    else
        batch->parts[batch->count++] = (struct iovec){from, len};
}

/* A batch enters one region at most, since a thread that waits to free one bars a second entry. */
static bool may_add(struct vbi_tcp_link *link, struct batch *batch,
                    const struct vbi_tcp_record *record)
{
    uintptr_t address = (uintptr_t)record->pieces[0].iov_base;
    size_t len = record->pieces[0].iov_len;
    if (record->source == VBI_TCP_FROM_WINDOW)
        return vbi_tcp_window_allows(link, record->key, address, len, VBI_ACCESS_READ);
    if (record->source != VBI_TCP_FROM_REGION)
        return true;
    if (!batch->secret &&
        vbi_key_enter(&link->iface->domain->keys, record->key, address, len, VBI_ACCESS_READ))
        batch->secret = record->key;
    return batch->secret == record->key;
}

static void add_zeros(struct batch *batch, uint64_t len)
{
    len = VBI_MIN(len - batch->skip, VBI_TCP_SCRATCH_BYTES - batch->copied);
    batch->skip = 0;
    add(batch, memset(batch->scratch + batch->copied, 0, len), len, false);
}

static void fill(struct vbi_tcp_link *link, struct batch *batch, bool only_first)
{
    for (const struct vbi_tcp_record *record = link->out.first;
         record && batch->len < TURN_BYTES && batch->count + PARTS_OF_A_RECORD <= PARTS_MAX &&
         batch->copied + COPIED_MAX <= VBI_TCP_SCRATCH_BYTES && may_add(link, batch, record);
         record = only_first ? NULL : record->next) {
        add(batch, record->head, record->head_len, true);
        if (VBI_UNLIKELY(record->source == VBI_TCP_FROM_ZEROS)) {
            add_zeros(batch, record->pieces[0].iov_len);
            return;
        }
        for (int i = 0; i < 2; i++)
            add(batch, record->pieces[i].iov_base, record->pieces[i].iov_len,
                record->source == VBI_TCP_FROM_INLINE);
    }
}

static ssize_t transmit(struct vbi_tcp_link *link, struct batch *batch)
{
    struct msghdr message = {.msg_iov = batch->parts, .msg_iovlen = batch->count};
    ssize_t sent = batch->count == 1 ? send(link->fd, batch->parts[0].iov_base, batch->len, FLAGS)
                                     : sendmsg(link->fd, &message, FLAGS);
    if (sent < 0)
        sent = -errno;
    if (batch->secret)
        vbi_key_leave(&link->iface->domain->keys);
    return sent;
}

/* After a failure the record is written in the usual way, which then fails too. */
size_t vbi_tcp_write_ahead(struct vbi_tcp_link *link, const void *frame, uint32_t len)
{
    uint8_t bytes[COPIED_MAX];
    vbi_tcp_head_write(
        bytes, &(struct vbi_tcp_head){.type = VBI_TCP_SEND, .len = len, .ack = link->in.executed});
    vbi_copy(bytes + VBI_TCP_HEAD_MIN, frame, len);
    ssize_t sent = send(link->fd, bytes, VBI_TCP_HEAD_MIN + len, FLAGS);
    return VBI_MAX(sent, 0);
}

void vbi_tcp_count_written(struct vbi_tcp_link *link, uint64_t sent)
{
    struct vbi_tcp_output *out = &link->out;
    out->written += sent;
    for (struct vbi_tcp_record *record; out->written && (record = out->first);) {
        uint64_t len = record->head_len + record->pieces[0].iov_len + record->pieces[1].iov_len;
        out->sent_ack = record->ack;
        if (out->written < len)
            return;
        out->written -= len;
        out->first = record->next;
        if (record->stage == VBI_TCP_NO_REQUEST)
            vbi_tcp_record_give(link->iface, record);
        else
            record->stage = record->has_response ? VBI_TCP_AWAITS_RESPONSE : VBI_TCP_AWAITS_ACK;
    }
}

/* The peer's last records may still be unread, and may say why it has closed. */
static void on_write_error(struct vbi_tcp_link *link, int err)
{
    if (err == EFAULT && link->out.first->stage == VBI_TCP_NO_REQUEST) {
        withdraw_response(link);
        return;
    }
    if (link->state != VBI_TCP_OPEN || (err != EPIPE && err != ECONNRESET)) {
        vbi_tcp_end_by_errno(link, err);
        return;
    }
    link->state = VBI_TCP_DRAINING;
    shutdown(link->fd, SHUT_RD);
    vbi_tcp_drop_output(link, false);
}

bool vbi_tcp_write(struct vbi_tcp_link *link)
{
    uint64_t total = 0;
    bool has_faulted = false; /* Then records go one by one, to find which is to blame. */
    vbi_unlist(&link->gathering.node);
    if (link->state == VBI_TCP_DRAINING)
        vbi_tcp_drop_output(link, false);
    for (bool has_room = true; link->out.first && has_room && total < TURN_BYTES;) {
        struct batch batch; /* Its parts are too many to clear. */
        batch.count = batch.copied = batch.len = batch.secret = 0;
        batch.scratch = link->iface->scratch;
        batch.skip = link->out.written;
        fill(link, &batch, has_faulted);
        if (VBI_UNLIKELY(!batch.count)) {
            withdraw_response(link);
            continue;
        }
        ssize_t sent = transmit(link, &batch);
        has_room = sent == (ssize_t)batch.len;
        if (sent > 0) {
            total += sent;
            vbi_tcp_count_written(link, sent);
        } else if (sent == -EFAULT && !has_faulted) {
            has_room = has_faulted = true;
        } else if (sent != -EAGAIN && sent != -EINTR) {
            on_write_error(link, (int)-sent);
        }
    }
    vbi_tcp_set_blocked(link, link->out.first != NULL);
    return total > 0;
}
