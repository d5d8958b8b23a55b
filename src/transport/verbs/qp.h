/* Making queue pairs, and taking them through their states. */
#pragma once

#include "transport/verbs/device.h"

enum {
    VBI_PSN_MASK = 0xffffff
};

/* What the two ends of a connected queue pair agree on. */
struct vbi_qp_terms {
    uint32_t peer_qpn, peer_psn, psn;
    uint8_t reads_out, reads_in; /* reads and atomics in flight */
};

/* A path as an address vector, and the way back. */
struct ibv_ah_attr vbi_path_vector(const struct vbi_path *path);
void vbi_path_from_vector(struct vbi_path *path, const struct ibv_ah_attr *vector);

/* No device tells its inline limit, so this asks for less until it is granted. */
int vbi_qp_create(const struct vbi_device *device, struct ibv_qp_init_attr_ex *attr,
                  struct ibv_qp **qp);

/* RESET to INIT, for RC and both ends of XRC. Receives may be posted from then on. */
int vbi_qp_init(struct ibv_qp *qp, const struct vbi_device *device, const struct vbi_path *path);

/* INIT to RTS; to RTR for an XRC receive queue pair. */
int vbi_qp_connect(struct ibv_qp *qp, const struct vbi_device *device, const struct vbi_path *path,
                   const struct vbi_qp_terms *terms);

/* To the error state, after which the card touches none of its buffers. */
void vbi_qp_stop(struct ibv_qp *qp);

/* How many reads a queue pair of @device may serve, and issue, at once. */
uint8_t vbi_reads_in(const struct vbi_device *device);
uint8_t vbi_reads_out(const struct vbi_device *device);
