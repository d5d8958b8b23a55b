/*
 * Connecting a program's own queue pair, over an endpoint's private stream. Both ends do the same:
 *
 *   to INIT;  trade cards (number, PSN, read depth);  to RTS;  trade cards again
 *
 * The second trade means that neither returns before the other can receive. A card also tells of a
 * failure, so both ends fail together and the stream stays in step.
 */
#include "base/settings.h"
#include "endpoint/endpoint.h"
#include "endpoint/private.h"

#include <verbena_verbs.h>

enum {
    CARD_MAGIC = 0x50514256, /* "VBQP" */
    CARD_MAX = 256,          /* later versions may append */
    NUMBER_MASK = 0xffffff   /* queue pair numbers and PSNs have 24 bits */
};

struct card {
    uint32_t qp_num, psn;
    uint8_t type, reads_in;
    bool failed;
};

struct exchange {
    vb_ep *ep;
    struct vbi_conn *conn;
    int64_t deadline;
    struct card own, peer;
};

static int read_card(struct exchange *exchange, const uint8_t *bytes, size_t len)
{
    struct card *peer = &exchange->peer;
    struct vbi_reader in = vbi_reader(bytes, len);
    uint32_t magic;
    VBI_GET(&in, magic);
    VBI_GET(&in, peer->qp_num);
    VBI_GET(&in, peer->psn);
    VBI_GET(&in, peer->type);
    VBI_GET(&in, peer->reads_in);
    VBI_GET(&in, peer->failed);
    if (in.bad || magic != CARD_MAGIC || (peer->qp_num | peer->psn) > NUMBER_MASK)
        return vbi_fail(VB_EPEER, "protocol",
                        "%s is not in vb_connect_qp(); both ends must call it in the same order as "
                        "their collective operations",
                        exchange->conn->peer);
    return 0;
}

static int trade_cards(struct exchange *exchange)
{
    const struct card *own = &exchange->own;
    uint8_t sent[CARD_MAX], received[CARD_MAX];
    struct vbi_writer out = vbi_writer(sent, sizeof sent);
    vbi_put_number(&out, CARD_MAGIC, sizeof(uint32_t));
    VBI_PUT(&out, own->qp_num);
    VBI_PUT(&out, own->psn);
    VBI_PUT(&out, own->type);
    VBI_PUT(&out, own->reads_in);
    VBI_PUT(&out, own->failed);

    struct vbi_op ops[2];
    vbi_private_recv(exchange->ep, received, sizeof received, NULL, &ops[0]);
    vbi_private_send(exchange->ep, sent, out.at - sent, NULL, &ops[1]);
    int rc = vbi_private_wait(ops, VBI_COUNT(ops), exchange->deadline);
    if (rc == 0)
        rc = read_card(exchange, received, ops[0].len);
    /* Half a trade leaves the stream out of step. */
    if (rc < 0 && exchange->conn->state != VBI_ENDED)
        vbi_conn_end(exchange->conn, rc, NULL);
    return rc;
}

/* Tell the peer the outcome @rc of a step, and give the first failure of either end. */
static int agree(struct exchange *exchange, int rc)
{
    struct vbi_error failure = {0};
    exchange->own.failed = rc < 0;
    if (rc < 0)
        vbi_error_save(&failure, rc);
    int traded = trade_cards(exchange);
    if (rc < 0) {
        rc = vbi_error_raise(&failure);
        vbi_error_clear(&failure);
        return rc;
    }
    if (traded == 0 && exchange->peer.failed)
        return vbi_fail(VB_EREFUSED, "queue-pair",
                        "%s could not connect its queue pair; its vb_error() says why",
                        exchange->conn->peer);
    return traded;
}

/* The type that a queue pair's peer must have, or 0 if it has no peer. */
static int partner_of(int type)
{
    if (type == IBV_QPT_XRC_SEND || type == IBV_QPT_XRC_RECV)
        return type == IBV_QPT_XRC_SEND ? IBV_QPT_XRC_RECV : IBV_QPT_XRC_SEND;
    return type == IBV_QPT_RC || type == IBV_QPT_UC ? type : 0;
}

static int prepare(struct ibv_qp *qp, const struct vbi_device *device, const struct vbi_path *path)
{
    if (device->iwarp)
        return vbi_fail(VB_ENOTSUP, "unsupported",
                        "%s is an iWARP card, where only rdma_cm can connect a queue pair",
                        device->name);
    if (strcmp(qp->context->device->name, device->name) != 0)
        return vbi_fail(VB_EINVAL, "queue-pair",
                        "the queue pair is on %s, but the endpoint is on %s; make it on the card "
                        "of the endpoint's first rail, or connect with the `ports` option",
                        qp->context->device->name, device->name);
    if (!partner_of(qp->qp_type) || (qp->state != IBV_QPS_RESET && qp->state != IBV_QPS_INIT))
        return vbi_fail(VB_EINVAL, "queue-pair",
                        "vb_connect_qp() takes an RC, UC or XRC queue pair in state RESET or INIT");
    if (qp->state == IBV_QPS_RESET)
        return vbi_qp_init(qp, device, path);

    struct ibv_qp_attr attr = {
        .qp_state = IBV_QPS_INIT, .port_num = path->ah.port_num, .pkey_index = path->pkey_index};
    int err = ibv_modify_qp(qp, &attr, IBV_QP_STATE | IBV_QP_PORT | IBV_QP_PKEY_INDEX);
    return err ? vbi_fail_errno(err, "cannot put the queue pair on %s:%u", device->name,
                                attr.port_num)
               : 0;
}

static int complete(const struct exchange *exchange, struct ibv_qp *qp,
                    const struct vbi_device *device, const struct vbi_path *path)
{
    const struct card *own = &exchange->own, *peer = &exchange->peer;
    if (peer->type != partner_of(own->type))
        return vbi_fail(VB_EINVAL, "queue-pair",
                        "%s has another type of queue pair; RC pairs with RC, UC with UC, and "
                        "XRC_SEND with XRC_RECV",
                        exchange->conn->peer);
    struct vbi_qp_terms terms = {.peer_qpn = peer->qp_num,
                                 .peer_psn = peer->psn,
                                 .psn = own->psn,
                                 .reads_in = own->reads_in,
                                 .reads_out = VBI_MIN(vbi_reads_out(device), peer->reads_in)};
    return vbi_qp_connect(qp, device, path, &terms);
}

int vb_connect_qp(vb_ep *ep, struct ibv_qp *qp, const vb_op *op)
{
    if (!ep || !qp)
        return vbi_null_argument("vb_connect_qp()");
    vb_op options;
    const struct vbi_link *link;
    int rc = vbi_ep_check(ep, "vb_connect_qp()");
    if (rc >= 0)
        rc = VBI_READ_OPTIONS(&options, op, 0, vb_op);
    if (rc >= 0)
        rc = vbi_ep_main_link(ep, &link);
    if (rc < 0)
        return rc;

    /* The link may be replaced while this waits. */
    const struct vbi_path path = link->path;
    const struct vbi_device *device = link->device;
    struct exchange exchange = {
        .ep = ep,
        .conn = link->conn,
        .deadline = options.timeout_ms ? vbi_now() + options.timeout_ms * VBI_MS : VBI_NEVER,
        .own = {.qp_num = qp->qp_num,
                .psn = vbi_random() & NUMBER_MASK,
                .type = qp->qp_type,
                .reads_in = vbi_reads_in(device)},
    };
    rc = agree(&exchange, prepare(qp, device, &path));
    return rc < 0 ? rc : agree(&exchange, complete(&exchange, qp, device, &path));
}
