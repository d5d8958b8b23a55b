#include "transport/verbs/user_qp.h"

#include "transport/verbs/qp.h"

/* The type that a queue pair's peer must have, or 0 if it has no peer. */
static int partner_of(int type)
{
    if (type == IBV_QPT_XRC_SEND || type == IBV_QPT_XRC_RECV)
        return type == IBV_QPT_XRC_SEND ? IBV_QPT_XRC_RECV : IBV_QPT_XRC_SEND;
    return type == IBV_QPT_RC || type == IBV_QPT_UC ? type : 0;
}

int vbi_user_qp_prepare(struct ibv_qp *qp, const struct vbi_device *device,
                        const struct vbi_path *path, struct vbi_qp_end *own)
{
    *own = (struct vbi_qp_end){qp->qp_num, vbi_random() & VBI_PSN_MASK, qp->qp_type,
                               vbi_reads_in(device)};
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
        .qp_state = IBV_QPS_INIT, .port_num = path->port, .pkey_index = path->pkey_index};
    int err = ibv_modify_qp(qp, &attr, IBV_QP_STATE | IBV_QP_PORT | IBV_QP_PKEY_INDEX);
    return err ? vbi_fail_errno(err, "cannot put the queue pair on %s:%u", device->name,
                                attr.port_num)
               : 0;
}

int vbi_user_qp_connect(struct ibv_qp *qp, const struct vbi_device *device,
                        const struct vbi_path *path, const struct vbi_qp_end *own,
                        const struct vbi_qp_end *peer, const char *peer_name)
{
    if (peer->type != partner_of(own->type))
        return vbi_fail(VB_EINVAL, "queue-pair",
                        "%s has another type of queue pair; RC pairs with RC, UC with UC, and "
                        "XRC_SEND with XRC_RECV",
                        peer_name);
    struct vbi_qp_terms terms = {.peer_qpn = peer->qp_num,
                                 .peer_psn = peer->psn,
                                 .psn = own->psn,
                                 .reads_in = own->reads_in,
                                 .reads_out = VBI_MIN(vbi_reads_out(device), peer->reads_in)};
    return vbi_qp_connect(qp, device, path, &terms);
}
