/*
 * Connecting a program's own queue pair, over an endpoint's private stream. Both ends do the same:
 *
 *   to INIT;  swap records (number, PSN, read depth);  to RTS;  swap records again
 *
 * The second swap means that neither returns before the other can receive. A record also tells of a
 * failure, so both ends fail together and the stream stays in step. For the same reason, an
 * interrupted exchange is kept with the endpoint, and the next call goes on with it.
 */
#include "api/submit.h"
#include "base/settings.h"
#include "protocol/close.h"
#include "protocol/wait.h"
#include "transport/verbs/user_qp.h"

/* As in verbena_verbs.h, which would bring in all of libibverbs. */
VB_API int vb_connect_qp(vb_ep *ep, struct ibv_qp *qp, const vb_op *op);

enum {
    RECORD_MAGIC = 0x50514256, /* "VBQP" */
    RECORD_MAX = 256,          /* later versions may append */
    NUMBER_MASK = 0xffffff     /* queue pair numbers and PSNs have 24 bits */
};

struct vbi_qp_exchange {
    const struct ibv_qp *qp;
    const struct vbi_device *device; /* with the path, as at first: the link may be replaced */
    struct vbi_path path;
    unsigned transfers; /* that are done: a send and then a receive for each swap */
    bool is_connected;
    bool is_stopped; /* by the stop check, though the transfer that asked it succeeded */
    vb_ep *ep;
    struct vbi_conn *conn;
    int64_t deadline;
    struct vbi_qp_end own, peer;
    bool has_failed, peer_has_failed;
};

/* Returns whether the bytes are a valid record. */
static bool wire_record(struct vbi_wire *wire, struct vbi_qp_end *end, bool *has_failed)
{
    uint32_t magic = RECORD_MAGIC;
    VBI_FIELD(wire, magic);
    VBI_FIELD(wire, end->qp_num);
    VBI_FIELD(wire, end->psn);
    VBI_FIELD(wire, end->type);
    VBI_FIELD(wire, end->reads_in);
    VBI_FIELD(wire, *has_failed);
    return !wire->bad && magic == RECORD_MAGIC && (end->qp_num | end->psn) <= NUMBER_MASK;
}

/* Send or receive on the private stream, and give the length. */
static int transfer(struct vbi_qp_exchange *exchange, enum vbi_op_kind kind, void *buf, size_t len)
{
    if (exchange->is_stopped)
        return vbi_fail_stopped("vb_connect_qp()");
    int left_ms = vbi_ms_until(exchange->deadline);
    struct vbi_call call = {exchange->ep, .name = "vb_connect_qp()",
                            .options.timeout_ms = left_ms < 0 ? 0 : VBI_MAX(left_ms, 1)};
    vbi_op_init_private(&call.op, kind, (struct vbi_span){.base = buf}, len);
    VBI_TRY(vbi_call_run(&call));
    exchange->transfers++;
    exchange->is_stopped = call.is_stopped;
    return (int)call.op.len;
}

static int swap_records(struct vbi_qp_exchange *exchange)
{
    uint8_t record[RECORD_MAX];
    struct vbi_wire out = vbi_writer(record, sizeof record);
    wire_record(&out, &exchange->own, &exchange->has_failed);
    int rc = exchange->transfers % 2 ? 0 : transfer(exchange, VBI_OP_SEND, record, out.at - record);
    if (rc >= 0)
        rc = transfer(exchange, VBI_OP_RECV, record, sizeof record);
    struct vbi_wire in = vbi_reader(record, VBI_MAX(rc, 0));
    if (rc >= 0 && !wire_record(&in, &exchange->peer, &exchange->peer_has_failed))
        rc = vbi_fail(VB_EPEER, "protocol",
                      "%s is not in vb_connect_qp(); both ends must call it in the same order as "
                      "their collective operations",
                      exchange->conn->peer);
    /* After a partial swap the two ends disagree on what the private stream carries next. */
    if (rc < 0 && (rc != VB_EINTR || exchange->has_failed))
        vbi_conn_end(exchange->conn, rc, NULL);
    return VBI_MIN(rc, 0);
}

/* Tell the peer the outcome @rc of a step, and give the first failure of either end. */
static int agree(struct vbi_qp_exchange *exchange, int rc)
{
    struct vbi_error failure = {0};
    exchange->has_failed = rc < 0;
    if (rc < 0)
        vbi_error_save(&failure, rc);
    int swapped = swap_records(exchange);
    VBI_TRY(vbi_error_take(&failure));
    if (swapped == 0 && exchange->peer_has_failed)
        return vbi_fail(VB_EREFUSED, "queue-pair",
                        "%s could not connect its queue pair; its vb_error() says why",
                        exchange->conn->peer);
    return swapped;
}

/* Wait until @ep is connected, and has a link that carries its messages. */
static int await_main_link(vb_ep *ep)
{
    if (ep->kind)
        return vbi_fail(VB_ENOTSUP, "unsupported", "a multicast endpoint leads to no one peer");
    int rc = vbi_ep_await_connection(ep, "vb_connect_qp()");
    struct vbi_wait wait = {.name = "vb_connect_qp()"};
    while (rc == 0 && !ep->conn.rail_count && ep->conn.state != VBI_ENDED)
        rc = vbi_wait(ep->conn.worker, &wait);
    return rc < 0 || ep->conn.rail_count
               ? rc
               : vbi_negative(vbi_conn_raise(&ep->conn, ep->conn.end.cause.code));
}

static int check_rail(const vb_ep *ep)
{
    if (ep->last_device && (ep->transport == VBI_VERBS || ep->last_path.peer_mtu))
        return 0;
    return vbi_fail(VB_ENOTSUP, "unsupported",
                    "%s is connected by %s, and no RDMA path leads there: both ends need a working "
                    "port, and rdma among VERBENA_TRANSPORTS",
                    ep->conn.peer, vbi_transport_names[ep->transport]);
}

static int run_exchange(struct vbi_qp_exchange *exchange, struct ibv_qp *qp, bool is_new)
{
    int rc = is_new ? check_rail(exchange->ep) : 0;
    if (is_new && rc == 0)
        rc = vbi_user_qp_prepare(qp, exchange->device, &exchange->path, &exchange->own);
    if (!exchange->is_connected) {
        VBI_TRY(agree(exchange, rc));
        rc = vbi_user_qp_connect(qp, exchange->device, &exchange->path, &exchange->own,
                                 &exchange->peer, exchange->conn->peer);
        exchange->is_connected = true;
    }
    return agree(exchange, rc);
}

int vb_connect_qp(vb_ep *ep, struct ibv_qp *qp, const vb_op *op)
{
    if (!ep || !qp)
        return vbi_null_argument("vb_connect_qp()");
    vb_op options;
    VBI_ENTER_EP(ep, "vb_connect_qp()");
    VBI_TRY(VBI_READ_OPTIONS(&options, op, 0, vb_op));
    VBI_TRY(await_main_link(ep));

    struct vbi_qp_exchange *exchange = ep->qp_exchange;
    bool is_new = !exchange;
    if (exchange && exchange->qp != qp)
        return vbi_fail(
            VB_EINVAL, "queue-pair",
            "connecting another queue pair to %s was interrupted; repeat that call first",
            ep->conn.peer);
    if (is_new && !(exchange = malloc(sizeof *exchange)))
        return vbi_no_memory();
    if (is_new)
        *exchange = (struct vbi_qp_exchange){.qp = qp,
                                             .device = ep->last_device,
                                             .path = ep->last_path,
                                             .ep = ep,
                                             .conn = &ep->conn};
    exchange->deadline = options.timeout_ms ? vbi_now() + options.timeout_ms * VBI_MS : VBI_NEVER;
    exchange->is_stopped = false;
    ep->qp_exchange = NULL;
    int rc = run_exchange(exchange, qp, is_new);
    if (rc == VB_EINTR && !ep->qp_exchange)
        ep->qp_exchange = exchange;
    else
        free(exchange);
    return rc;
}
