/* The steps by which vb_connect_qp() connects a program's own queue pair along a link's path. */
#pragma once

#include "transport/transport.h"

struct ibv_qp;

/* What each end tells the other. */
struct vbi_qp_end {
    uint32_t qp_num, psn;
    uint8_t type, reads_in;
};

/* Take @qp to INIT. @own is set even after a failure. */
int vbi_user_qp_prepare(struct ibv_qp *qp, const struct vbi_device *device,
                        const struct vbi_path *path, struct vbi_qp_end *own);

/* Take @qp to RTS. */
int vbi_user_qp_connect(struct ibv_qp *qp, const struct vbi_device *device,
                        const struct vbi_path *path, const struct vbi_qp_end *own,
                        const struct vbi_qp_end *peer, const char *peer_name);
