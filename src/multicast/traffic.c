/*
 * A membership's packets. The immediate data of each is
 *
 *   our mark (7 bits)  not for my host (1)  sequence number (24)
 *
 * mckey sends its 24-bit QP number there, which never looks like the mark, and ignores ours.
 */
#include "multicast/traffic.h"

#include "protocol/close.h"
#include "protocol/counters.h"
#include "protocol/flush.h"
#include "protocol/match.h"
#include "protocol/outcome.h"
#include "protocol/progress.h"

#define MARK 0xb6000000u
#define MARK_MASK 0xfe000000u
#define NOT_FOR_MY_HOST 0x01000000u
#define SEQUENCE_MASK 0x00ffffffu

enum {
    BACKLOG_BYTES = 4 << 20,
    DEFAULT_BUFFERS = 128,
    BUFFERS_MIN = 4,
    MEMLOCK_SHARE = 4, /* of what is left, so that further groups and peers fit too */
    SEND_BUFFERS = 32,
    INLINE_BYTES = 220,
    MTU_MAX = 4096,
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

static vb_source source_of(const struct vbi_membership *membership,
                           const struct vbi_datagram *packet)
{
    const vb_multicast_info *info = &membership->info;
    vb_source source = {.qpn = packet->source_qpn,
                        .is_numbered = (packet->immediate & MARK_MASK) == MARK};
    memcpy(source.gid, packet->source_gid, sizeof source.gid);
    source.sequence = source.is_numbered ? packet->immediate & SEQUENCE_MASK : 0;
    source.is_self = source.qpn == info->qpn && memcmp(source.gid, info->gid, 16) == 0;
    for (size_t i = 0; i < membership->port.host_gid_count; i++)
        source.is_own_host |= memcmp(membership->port.host_gids[i], source.gid, 16) == 0;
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
        .body = packet->body, .len = len, .stream = stream, .charge = charge, .type = VBI_EAGER};
    packet->msg.seq = stream->conn->in.next;
    vbi_count_frame(stream->conn);
    packet->source = *source;
    memcpy(packet->body, body, len);
    vbi_count_arrival(stream, charge, len);
    stream->reported = stream->consumed; /* There is no sender to tell. */
    vbi_msg_enqueue(&stream->unexpected, &packet->msg);
    vbi_conn_mark_ready(stream->conn);
    vbi_match(stream);
    return true;
}

static void on_received(void *owner, const struct vbi_datagram *packet)
{
    struct vbi_membership *membership = owner;
    struct vbi_conn *conn = &membership->ep.conn;
    if (conn->close_state != VBI_OPEN || conn->state == VBI_ENDED || !packet->has_grh)
        return;
    vb_source source = source_of(membership, packet);
    if (is_withheld(membership->options.hear, &source, packet->immediate))
        membership->info.withheld++;
    else if (enqueue(&conn->streams[VBI_USER_STREAM], &source, packet->bytes, packet->len))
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
    uint8_t gathered[MTU_MAX];
    if (op->span.iov)
        vbi_span_read(&op->span, 0, gathered, op->len);
    int rc = vbi_ud_send(membership->ud, membership->group, op->span.iov ? gathered : op->span.base,
                         op->len, &immediate);
    info->sent += rc == 0;
    return rc;
}

static void advance(void *owner)
{
    struct vbi_membership *membership = owner;
    struct vbi_conn *conn = &membership->ep.conn;
    struct vbi_list *pending = &conn->streams[VBI_USER_STREAM].pending;
    for (struct vbi_op *op; (op = VBI_FIRST(pending, struct vbi_op, node));) {
        int rc = op->kind == VBI_OP_SEND          ? send_packet(membership, op)
                 : vbi_ud_is_idle(membership->ud) ? 0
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
    if (conn->close_state != VBI_OPEN && conn->state != VBI_ENDED)
        vbi_conn_end(conn, vbi_fail(VB_ECANCELED, "closed", "the endpoint was closed"), NULL);
}

static void on_failed(void *owner, int code)
{
    struct vbi_conn *conn = &((struct vbi_membership *)owner)->ep.conn;
    vbi_conn_end(conn, vbi_fail(code, vb_error_id(), "%s; join %s again", vb_error(), conn->peer),
                 NULL);
}

int vbi_traffic_open(struct vbi_membership *membership, bool blocks_loopback)
{
    static const struct vbi_ud_events events = {on_received, advance, on_failed};
    const struct vbi_join *join = &membership->join;
    const struct vbi_path *path = &join->grant.path;
    struct vbi_worker *worker = membership->ep.conn.worker;
    uint32_t wanted = membership->options.buffers ? membership->options.buffers : DEFAULT_BUFFERS;
    size_t affordable = VBI_MAX(vbi_memlock_room() / MEMLOCK_SHARE / (path->mtu + 64), BUFFERS_MIN);
    struct vbi_ud_plan plan = {.domain = worker->domain,
                               .device = join->device,
                               .path = path,
                               .qkey = join->grant.qkey,
                               .is_roce = !membership->port.is_infiniband,
                               .blocks_loopback = blocks_loopback,
                               .receives = join->is_send_only ? 0 : VBI_MIN(wanted, affordable),
                               .sends = SEND_BUFFERS,
                               .max_len = path->mtu,
                               .max_inline = INLINE_BYTES,
                               .iface = worker->ifaces[VBI_VERBS],
                               .events = &events,
                               .owner = membership};
    VBI_TRY(vbi_ud_open(&plan, &membership->ud));
    vbi_worker_use(worker, plan.iface);
    membership->info = (vb_multicast_info){.device = join->device->name,
                                           .port = path->port,
                                           .mtu = path->mtu,
                                           .qpn = vbi_ud_qpn(membership->ud),
                                           .buffers = plan.receives};
    memcpy(membership->info.mgid, path->peer_gid, sizeof path->peer_gid);
    return vbi_traffic_follow(membership, &join->grant);
}

int vbi_traffic_follow(struct vbi_membership *membership, const struct vbi_grant *grant)
{
    struct vbi_ud_address *old = membership->group;
    /* On InfiniBand the class and the level belong to the group. */
    const struct vbi_path_settings *settings = &membership->ep.conn.worker->tuning.path;
    struct vbi_path path = grant->path;
    if (!membership->port.is_infiniband && settings->traffic_class != VBI_NOT_SET)
        path.traffic_class = settings->traffic_class;
    if (!membership->port.is_infiniband && settings->service_level != VBI_NOT_SET)
        path.service_level = settings->service_level;
    VBI_TRY(vbi_ud_address_create(membership->join.device, &path, grant->qpn, grant->qkey,
                                  &membership->group));
    vbi_ud_address_drop(old);
    membership->info.mlid = membership->port.is_infiniband ? grant->path.peer_lid : 0;
    membership->info.service_level = grant->path.service_level;
    return membership->info.buffers
               ? vbi_ud_attach(membership->ud, &grant->path, membership->ep.conn.peer)
               : 0;
}

void vbi_traffic_submit(vb_ep *ep, struct vbi_op *op)
{
    struct vbi_membership *membership = vbi_membership_of(ep);
    bool is_receive = op->kind == VBI_OP_RECV, is_open = ep->conn.state != VBI_ENDED;
    vbi_conn_submit(&ep->conn, op);
    if (!is_receive && is_open)
        advance(membership);
    else if (is_open && membership->options.flags & VB_MULTICAST_SEND_ONLY)
        vbi_op_refuse(op, vbi_fail(VB_ENOTSUP, "unsupported",
                                   "a send-only member of %s receives nothing", ep->conn.peer));
    vbi_worker_run(ep->conn.worker);
}
