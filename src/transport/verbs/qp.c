#include "transport/verbs/qp.h"

#include "discover/verbs.h"
#include "transport/region.h"

enum {
    RETRIES = 7,
    RNR_FOREVER = 7, /* a busy receiver is no failure; keep-alives find a dead one */
    RNR_TIMER = 10,  /* 0.32 ms */
    READS_MAX = 16,
};

struct ibv_ah_attr vbi_path_vector(const struct vbi_path *path)
{
    struct ibv_ah_attr vector = {.grh = {.flow_label = path->flow_label,
                                         .sgid_index = path->gid_index,
                                         .hop_limit = path->hop_limit,
                                         .traffic_class = path->traffic_class},
                                 .dlid = path->peer_lid,
                                 .sl = path->service_level,
                                 .src_path_bits = path->path_bits,
                                 .static_rate = path->static_rate,
                                 .is_global = path->is_global,
                                 .port_num = path->port};
    memcpy(vector.grh.dgid.raw, path->peer_gid, sizeof path->peer_gid);
    return vector;
}

void vbi_path_from_vector(struct vbi_path *path, const struct ibv_ah_attr *vector)
{
    path->port = vector->port_num;
    path->peer_lid = vector->dlid;
    path->service_level = vector->sl;
    path->path_bits = vector->src_path_bits;
    path->static_rate = vector->static_rate;
    path->is_global = vector->is_global;
    if (!vector->is_global)
        return;
    memcpy(path->peer_gid, vector->grh.dgid.raw, sizeof path->peer_gid);
    path->gid_index = vector->grh.sgid_index;
    path->flow_label = vector->grh.flow_label;
    path->hop_limit = vector->grh.hop_limit;
    path->traffic_class = vector->grh.traffic_class;
}

int vbi_qp_create(const struct vbi_device *device, struct ibv_qp_init_attr_ex *attr,
                  struct ibv_qp **qp)
{
    static const uint32_t smaller_inline[] = {88, 48, 16, 0};
    const struct ibv_qp_cap wanted = attr->cap;
    *qp = ibv_create_qp_ex(vbi_verbs_device(device)->context, attr);
    for (size_t i = 0; !*qp && i < VBI_COUNT(smaller_inline); i++) {
        if (smaller_inline[i] >= wanted.max_inline_data)
            continue;
        attr->cap = wanted;
        attr->cap.max_inline_data = smaller_inline[i];
        *qp = ibv_create_qp_ex(vbi_verbs_device(device)->context, attr);
    }
    return *qp ? 0 : vbi_fail_to_create(errno, "a queue pair", device);
}

int vbi_qp_init(struct ibv_qp *qp, const struct vbi_device *device, const struct vbi_path *path)
{
    struct ibv_qp_attr attr = {
        .qp_state = IBV_QPS_INIT,
        .port_num = path->port,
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
        .ah_attr = vbi_path_vector(path),
        .path_mtu = vbi_mtu_fitting(path->mtu),
        .dest_qp_num = terms->peer_qpn,
        .rq_psn = terms->peer_psn,
        .sq_psn = terms->psn,
        .max_dest_rd_atomic = terms->reads_in,
        .max_rd_atomic = terms->reads_out,
        .min_rnr_timer = RNR_TIMER,
        .timeout = path->ack_timeout,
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
    return vbi_fail_errno(err, "cannot connect a queue pair from GID %s on %s:%u to GID %s",
                          VBI_GID_TEXT(path->gid), device->name, path->port,
                          VBI_GID_TEXT(path->peer_gid));
}

void vbi_qp_stop(struct ibv_qp *qp)
{
    ibv_modify_qp(qp, &(struct ibv_qp_attr){.qp_state = IBV_QPS_ERR}, IBV_QP_STATE);
}

uint8_t vbi_reads_in(const struct vbi_device *device)
{
    return (uint8_t)VBI_CLAMP(vbi_verbs_device(device)->limits.max_qp_rd_atom, 1, READS_MAX);
}

uint8_t vbi_reads_out(const struct vbi_device *device)
{
    return (uint8_t)VBI_CLAMP(vbi_verbs_device(device)->limits.max_qp_init_rd_atom, 1, READS_MAX);
}
