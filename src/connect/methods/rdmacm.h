/*
 * rdmacm: the kernel's connection manager finds the path and connects a first queue pair.
 *
 * Its private data is too short for a request, so that only names the control channel, on which
 * the handshake then runs. On InfiniBand and RoCE the first queue pair is the link's own, and the
 * others follow its path. On iWARP it is the control channel, and each lane is connected in turn.
 */
#pragma once

#include "connect/wireup.h"

#include <rdma/rdma_cma.h>

/* The context of an rdma_cm id, which belongs to a listener or to a wireup. */
struct vbi_cm_id {
    struct rdma_cm_id *id;
    void (*on_event)(struct vbi_cm_id *id, const struct rdma_cm_event *event); /* a listener's */
    struct vbi_cm_listener *listener;
    struct vbi_wireup *wireup;
    int resolve_ms;
    bool awaits_answer; /* to an iWARP connect */
};

struct vbi_cm {
    struct vbi_cm_id first, lanes[VBI_QUEUES_MAX];
    unsigned lanes_joined;
    struct sockaddr_storage source, destination;
};

enum {
    VBI_CM_WANTS_RC = 0x80 /* in place of a rejection's reason: dial again, and without UD */
};

/* The private data of a connect or an accept. */
struct vbi_cm_data {
    uint64_t wireup; /* the recipient's */
    uint32_t control_qpn;
    uint16_t mtu;
    uint8_t is_main, has_rc_control, lane_count;
    uint8_t lane; /* 0 for the first queue pair, or else the lane's index plus one */
};

int vbi_cm_create_id(struct vbi_agent *agent, struct vbi_cm_id *id);

int vbi_cm_data_read(const struct rdma_cm_event *event, struct vbi_cm_data *note);

/* Learn the device and the port that rdma_cm has bound, and prepare the first queue pair there. */
int vbi_cm_prepare(struct vbi_wireup *wireup, unsigned lanes_max);

/* Learn the rest of the path, which rdma_cm knows once it has heard the peer. */
int vbi_cm_learn_path(struct vbi_wireup *wireup, const struct vbi_cm_data *note);

/* rdma_connect() or rdma_accept(), with our private data. */
int vbi_cm_offer(struct vbi_cm_id *id, const struct rdma_conn_param *request);
