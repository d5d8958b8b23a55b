/*
 * A membership's packets. The immediate data of each is
 *
 *   our mark (7 bits)  not for my host (1)  sequence number (24)
 *
 * mckey sends its 24-bit QP number there, which never looks like the mark, and ignores ours.
 */
#include "multicast/membership.h"

#include "transport/flush.h"
#include "transport/inbox.h"

#include <inttypes.h>

#define MARK 0xb6000000u
#define MARK_MASK 0xfe000000u
#define NOT_FOR_MY_HOST 0x01000000u
#define SEQUENCE_MASK 0x00ffffffu

enum {
    BACKLOG_BYTES = 4 << 20,
    AT_SOURCE_GID = 8,   /* of a GRH */
    AT_SOURCE_IPV4 = 32, /* RoCE v2 puts an IPv4 header in the second half instead */
};

struct packet {
    struct vbi_msg msg;
    uint8_t aligns_body[4];
    vb_source source;
    uint8_t body[];
};

_Static_assert(offsetof(struct packet, body) == offsetof(struct packet, source) + sizeof(vb_source),
               "events find the source just before the body");
_Static_assert(offsetof(struct packet, body) % sizeof(uint64_t) == 0, "programs may cast the body");

static struct vbi_membership *owner_of(struct vbi_tap *tap)
{
    return VBI_OWNER(tap, struct vbi_membership, tap);
}

static vb_source source_of(const struct vbi_membership *membership, const struct ibv_wc *wc,
                           const uint8_t *grh, uint32_t immediate)
{
    const vb_multicast_info *info = &membership->info;
    vb_source source = {.qpn = wc->src_qp, .is_numbered = (immediate & MARK_MASK) == MARK};
    if (vbi_ip_is_v4(info->mgid)) {
        source.gid[10] = source.gid[11] = 0xff;
        memcpy(source.gid + 12, grh + AT_SOURCE_IPV4, 4);
    } else {
        memcpy(source.gid, grh + AT_SOURCE_GID, sizeof source.gid);
    }
    source.sequence = source.is_numbered ? immediate & SEQUENCE_MASK : 0;
    source.is_own_host = vbi_place_is_own_host(&membership->place, source.gid);
    source.is_self = source.qpn == info->qpn && memcmp(source.gid, info->gid, 16) == 0;
    return source;
}

static bool is_withheld(uint32_t hear, const vb_source *source, uint32_t immediate)
{
    if (source->is_numbered && immediate & NOT_FOR_MY_HOST)
        hear = VB_HEAR_OTHER_HOSTS;
    return hear == VB_HEAR_OTHERS ? source->is_self
                                  : hear == VB_HEAR_OTHER_HOSTS && source->is_own_host;
}

/* A copy frees the card's buffer at once, and can outlive the membership. */
static bool enqueue(struct vbi_stream *stream, const vb_source *source, const uint8_t *body,
                    uint32_t len)
{
    uint32_t charge = len + VBI_FRAME_CHARGE;
    struct packet *packet = stream->arrived - stream->consumed + charge <= BACKLOG_BYTES
                                ? malloc(sizeof *packet + len)
                                : NULL;
    if (!packet)
        return false;
    packet->msg = (struct vbi_msg){
        .body = packet->body, .len = len, .stream = stream, .charge = charge, .type = VBI_MESSAGE};
    packet->msg.seq = stream->conn->next_in++;
    packet->source = *source;
    memcpy(packet->body, body, len);
    stream->arrived += charge;
    stream->reported = stream->consumed; /* There is no sender to tell. */
    vbi_append(&stream->inbox, &packet->msg.node);
    vbi_conn_mark_ready(stream->conn);
    vbi_inbox_match(stream);
    return true;
}

static void on_received(struct vbi_tap *tap, const struct ibv_wc *wc, const uint8_t *grh)
{
    struct vbi_membership *membership = owner_of(tap);
    struct vbi_conn *conn = &membership->ep.conn;
    if (conn->is_closing || conn->state == VBI_ENDED)
        return;
    uint32_t immediate = wc->wc_flags & IBV_WC_WITH_IMM ? be32toh(wc->imm_data) : 0;
    vb_source source = source_of(membership, wc, grh, immediate);
    if (is_withheld(membership->options.hear, &source, immediate))
        membership->info.withheld++;
    else if (enqueue(&conn->streams[VBI_USER_STREAM], &source, grh + VBI_GRH_BYTES,
                     wc->byte_len - VBI_GRH_BYTES))
        membership->info.received++;
    else
        membership->info.overflowed++;
}

static int send_packet(struct vbi_membership *membership, struct vbi_op *op)
{
    vb_multicast_info *info = &membership->info;
    if (op->len > info->mtu)
        return vbi_fail(VB_ELIMIT, "message-size",
                        "a multicast message is one packet, of at most %u bytes on %s:%u, not "
                        "%" PRIu64 "; split it, or use vb_broadcast()",
                        info->mtu, info->device, info->port, op->len);
    uint32_t immediate = MARK | (info->sent & SEQUENCE_MASK) |
                         (membership->options.flags & VB_MULTICAST_NO_LOOP ? NOT_FOR_MY_HOST : 0);
    int rc = vbi_tap_send(&membership->tap, &op->span, op->len, immediate);
    info->sent += rc == 0;
    return rc;
}

static void advance(struct vbi_tap *tap)
{
    struct vbi_membership *membership = owner_of(tap);
    struct vbi_conn *conn = &membership->ep.conn;
    struct vbi_list *pending = &conn->streams[VBI_USER_STREAM].pending;
    for (struct vbi_op *op; (op = VBI_FIRST(pending, struct vbi_op, node));) {
        int rc = op->kind == VBI_OP_SEND ? send_packet(membership, op)
                 : vbi_tap_is_idle(tap)  ? 0
                                         : VB_EAGAIN;
        if (rc == VB_EAGAIN)
            return;
        if (rc < 0)
            vbi_op_refuse(op, rc);
        else if (op->kind == VBI_OP_FLUSH)
            vbi_flush_arrive(op);
        else
            vbi_op_finish(op, 0);
    }
    if (conn->is_closing && conn->state != VBI_ENDED)
        vbi_conn_end(conn, vbi_fail(VB_ECANCELED, "closed", "the endpoint was closed"), NULL);
}

static void on_failed(struct vbi_tap *tap, int code)
{
    vbi_conn_end(&owner_of(tap)->ep.conn, code, NULL);
}

const struct vbi_tap_events vbi_traffic_events = {on_received, advance, on_failed};

void vbi_traffic_submit(vb_ep *ep, struct vbi_op *op)
{
    struct vbi_membership *membership = vbi_membership_of(ep);
    bool is_receive = op->kind == VBI_OP_RECV, is_open = ep->conn.state != VBI_ENDED;
    vbi_conn_submit(&ep->conn, op);
    if (!is_receive)
        advance(&membership->tap);
    else if (is_open && membership->options.flags & VB_MULTICAST_SEND_ONLY)
        vbi_op_refuse(op, vbi_fail(VB_ENOTSUP, "unsupported",
                                   "a send-only member of %s receives nothing", ep->conn.peer));
}
