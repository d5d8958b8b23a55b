#include "transport/qp.h"

#include "base/error.h"
#include "discover/discover.h"
#include "transport/region.h"

#include <errno.h>

enum {
    ACK_TIMEOUT = 14, /* 67 ms, so that a dead path shows in about half a second */
    RETRIES = 7,
    RNR_FOREVER = 7, /* a busy receiver is no failure; keep-alives find a dead one */
    RNR_TIMER = 10,  /* 0.32 ms */
    READS_MAX = 16,
};

int vbi_qp_create(const struct vbi_device *device, struct ibv_qp_init_attr_ex *attr,
                  struct ibv_qp **qp)
{
    static const uint32_t smaller_inline[] = {88, 48, 16, 0};
    const struct ibv_qp_cap wanted = attr->cap;
    *qp = ibv_create_qp_ex(device->context, attr);
    for (size_t i = 0; !*qp && i < VBI_COUNT(smaller_inline); i++) {
        if (smaller_inline[i] >= wanted.max_inline_data)
            continue;
        attr->cap = wanted;
        attr->cap.max_inline_data = smaller_inline[i];
        *qp = ibv_create_qp_ex(device->context, attr);
    }
    return *qp ? 0 : vbi_fail_to_create(errno, "a queue pair", device);
}

int vbi_qp_init(struct ibv_qp *qp, const struct vbi_device *device, const struct vbi_path *path)
{
    struct ibv_qp_attr attr = {
        .qp_state = IBV_QPS_INIT,
        .port_num = path->ah.port_num,
        .pkey_index = path->pkey_index,
        .qp_access_flags = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE |
                           (device->capabilities & VB_CAN_ATOMICS ? IBV_ACCESS_REMOTE_ATOMIC : 0),
    };
    int mask = IBV_QP_STATE | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS;
    int err = ibv_modify_qp(qp, &attr, device->iwarp ? mask : mask | IBV_QP_PKEY_INDEX);
    if (err)
        return vbi_fail_errno(err, "cannot start a queue pair on %s:%u", device->name,
                              attr.port_num);
    return 0;
}

int vbi_qp_connect(struct ibv_qp *qp, const struct vbi_device *device, const struct vbi_path *path,
                   const struct vbi_qp_terms *terms)
{
    struct ibv_qp_attr attr = {
        .qp_state = IBV_QPS_RTR,
        .ah_attr = path->ah,
        .path_mtu = vbi_mtu_fitting(path->mtu),
        .dest_qp_num = terms->peer_qpn,
        .rq_psn = terms->peer_psn,
        .sq_psn = terms->psn,
        .max_dest_rd_atomic = terms->reads_in,
        .max_rd_atomic = terms->reads_out,
        .min_rnr_timer = RNR_TIMER,
        .timeout = ACK_TIMEOUT,
        .retry_cnt = RETRIES,
        .rnr_retry = RNR_FOREVER,
    };
    int err = ibv_modify_qp(qp, &attr, vbi_qp_mask(qp->qp_type, IBV_QPS_RTR));
    if (!err && qp->qp_type != IBV_QPT_XRC_RECV) {
        attr.qp_state = IBV_QPS_RTS;
        err = ibv_modify_qp(qp, &attr, vbi_qp_mask(qp->qp_type, IBV_QPS_RTS));
    }
    if (!err)
        return 0;
    char ours[VBI_TEXT_MAX], theirs[VBI_TEXT_MAX];
    return vbi_fail_errno(err, "cannot connect a queue pair from GID %s on %s:%u to GID %s",
                          vbi_gid_text(path->gid, ours), device->name, path->ah.port_num,
                          vbi_gid_text(path->ah.grh.dgid.raw, theirs));
}

int vbi_qp_start_ud(struct ibv_qp *qp, const struct vbi_device *device, uint8_t port,
                    uint16_t pkey_index, uint32_t qkey)
{
    static const struct {
        enum ibv_qp_state state;
        int mask;
    } steps[] = {{IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY},
                 {IBV_QPS_RTR, 0},
                 {IBV_QPS_RTS, IBV_QP_SQ_PSN}};
    struct ibv_qp_attr attr = {.port_num = port, .pkey_index = pkey_index, .qkey = qkey};
    for (size_t i = 0; i < VBI_COUNT(steps); i++) {
        attr.qp_state = steps[i].state;
        int err = ibv_modify_qp(qp, &attr, IBV_QP_STATE | steps[i].mask);
        if (err)
            return vbi_fail_errno(err, "cannot start a UD queue pair on %s:%u", device->name, port);
    }
    return 0;
}

void vbi_qp_stop(struct ibv_qp *qp)
{
    ibv_modify_qp(qp, &(struct ibv_qp_attr){.qp_state = IBV_QPS_ERR}, IBV_QP_STATE);
}

uint8_t vbi_reads_in(const struct vbi_device *device)
{
    return (uint8_t)VBI_CLAMP(device->limits.max_qp_rd_atom, 1, READS_MAX);
}

uint8_t vbi_reads_out(const struct vbi_device *device)
{
    return (uint8_t)VBI_CLAMP(device->limits.max_qp_init_rd_atom, 1, READS_MAX);
}
