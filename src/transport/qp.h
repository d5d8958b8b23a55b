/* Making queue pairs, and taking them through their states. */
#ifndef VBI_QP_H
#define VBI_QP_H

#include "transport/domain.h"

/* The way from one of our ports to one of the peer's. */
struct vbi_path {
    struct ibv_ah_attr
        ah; /* holds the port, the GID index, the peer's LID and GID, and the level */
    uint8_t gid[16];
    uint64_t guid, peer_guid;
    uint32_t mtu, peer_mtu; /* bytes */
    uint16_t pkey, pkey_index;
};

/* What the two ends of a connected queue pair agree on. */
struct vbi_qp_terms {
    uint32_t peer_qpn, peer_psn, psn;
    uint8_t reads_out, reads_in; /* reads and atomics in flight */
};

/* No device tells its inline limit, so this asks for less until it is granted. */
int vbi_qp_create(const struct vbi_device *device, struct ibv_qp_init_attr_ex *attr,
                  struct ibv_qp **qp);

/* RESET to INIT, for RC and both ends of XRC. Receives may be posted from then on. */
int vbi_qp_init(struct ibv_qp *qp, const struct vbi_device *device, const struct vbi_path *path);

/* INIT to RTS; to RTR for an XRC receive queue pair. */
int vbi_qp_connect(struct ibv_qp *qp, const struct vbi_device *device, const struct vbi_path *path,
                   const struct vbi_qp_terms *terms);

/* RESET to RTS, for UD. */
int vbi_qp_start_ud(struct ibv_qp *qp, const struct vbi_device *device, uint8_t port,
                    uint16_t pkey_index, uint32_t qkey);

/* To the error state, after which the card touches none of its buffers. */
void vbi_qp_stop(struct ibv_qp *qp);

/* How many reads a queue pair of @device may serve, and issue, at once. */
uint8_t vbi_reads_in(const struct vbi_device *device);
uint8_t vbi_reads_out(const struct vbi_device *device);

#endif
