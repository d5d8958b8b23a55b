/*
 * An emulation of the kernel's rdma_cm, for stock librdmacm.
 *
 * librdmacm writes commands to /dev/infiniband/rdma_cm, and device_file.c handles them in the same
 * process. Ids and events are private to the process, under one lock that every function in cm/
 * expects to be held. Processes share only the port spaces (ports.h) and exchange messages
 * (messages.h), so one that stops or dies blocks no other. To a peer across the wire, the same
 * messages travel as MADs: remote.h sends them, and dispatch.h and arrivals.h receive them.
 *
 * Functions that return int give 0 or an errno value.
 */
#ifndef FABRIC_CM_CM_H
#define FABRIC_CM_CM_H

#include "model/explain.h"
#include "model/fabric.h"

#include <errno.h>
#include <rdma/rdma_user_cm.h>
#include <sys/queue.h>

/* From rdma_cma.h, which cannot be included beside the kernel's header. */
enum cm_event_type {
    CM_EVENT_ADDR_RESOLVED,
    CM_EVENT_ADDR_ERROR,
    CM_EVENT_ROUTE_RESOLVED,
    CM_EVENT_ROUTE_ERROR,
    CM_EVENT_CONNECT_REQUEST,
    CM_EVENT_CONNECT_RESPONSE,
    CM_EVENT_CONNECT_ERROR,
    CM_EVENT_UNREACHABLE,
    CM_EVENT_REJECTED,
    CM_EVENT_ESTABLISHED,
    CM_EVENT_DISCONNECTED,
    CM_EVENT_DEVICE_REMOVAL,
    CM_EVENT_MULTICAST_JOIN,
    CM_EVENT_MULTICAST_ERROR,
    CM_EVENT_ADDR_CHANGE,
    CM_EVENT_TIMEWAIT_EXIT,
};

enum cm_state {
    CM_IDLE,
    CM_BOUND,
    CM_LISTENING,
    CM_ADDR_QUERY, /* under --strict, waiting for a dead path */
    CM_ADDR_RESOLVED,
    CM_ROUTE_QUERY, /* likewise */
    CM_ROUTE_RESOLVED,
    CM_REQUEST_SENT,
    CM_REQUEST_RECEIVED,
    CM_REPLY_SENT,
    CM_REPLY_RECEIVED,
    CM_ESTABLISHED,
    CM_DISCONNECT_SENT,
    CM_DISCONNECT_RECEIVED,
    CM_TIMEWAIT,
    CM_CLOSED,
    CM_REMOVED,
    CM_STATE_COUNT
};

enum {
    CM_MAX_IDS = 65536,    /* librdmacm's limit */
    CM_PACKET_LIFE = 16,   /* as a power of two of 4.096 us */
    CM_TIMEOUT_MS = 66000, /* 16 tries, 4.1 s apart */
    CM_RETRY_MS = 4100,
    CM_MAX_RETRY_COUNT = 7,
    CM_ROUTED_HOP_LIMIT = 64,
    CM_PSN_MASK = 0xffffff,
    CM_QPN_MASK = 0xffffff,
};

/* An IPv4, IPv6 or AF_IB address. */
struct cm_address {
    int family;         /* 0 for none */
    struct model_ip ip; /* or GID */
    uint16_t port;
    uint16_t pkey;  /* AF_IB */
    uint32_t scope; /* IPv6 */
};

/* One end of a path. */
struct cm_end {
    struct cm_address address;
    union ibv_gid gid;
    uint16_t port_index; /* MODEL_NONE until there is a device */
    uint16_t pkey;
    uint32_t ifindex; /* on its own host, if that is virtual; or 0 */
    model_id process;
    uint64_t token;            /* identifies the id; unlike a handle, it is never reused */
    uint32_t qpn, psn;         /* as in the kernel, the PSN is the first that this end receives */
    uint32_t communication_id; /* its name in MADs */
    uint64_t transaction;      /* of the MADs that it sends unasked */
    bool is_across_wire;       /* then it has no process or token, and the port is ours */
};

/* The path's parameters, which the connecting side chooses. */
struct cm_path {
    uint8_t gid_type, mtu, service_level, traffic_class, packet_life;
};

struct cm_join {
    LIST_ENTRY(cm_join) in_all;
    struct cm_id *id;
    uint64_t uid;
    uint32_t handle, events_reported;
    uint32_t port_transitions;
    bool is_live;
    int join_index; /* the subnet manager's record, or -1 */
};

struct cm_event {
    TAILQ_ENTRY(cm_event) in_channel;
    struct cm_id *id;
    struct cm_id *request; /* the new id of a CONNECT_REQUEST */
    struct cm_join *join;
    struct rdma_ucm_event_resp report;
};

struct cm_channel {
    int fd;
    ino_t inode;
    bool readable;
    bool is_probe;     /* the channel that librdmacm opens as it initialises */
    bool is_inherited; /* across fork */
    unsigned id_count;
    TAILQ_HEAD(, cm_event) events;
};

struct cm_id {
    uint64_t uid;               /* librdmacm's pointer; 0 for a request until it is accepted */
    struct cm_channel *channel; /* NULL until its request has been reported */
    uint32_t handle, events_reported, events_queued;
    enum cm_state state;
    uint16_t port_space;
    uint8_t qp_type;
    struct cm_end local, peer;
    struct cm_path path;
    const struct model_interface *interface; /* that of the local address, on a virtual host */
    uint32_t device_transitions;
    bool reuse_address, only_family, only_family_set, ack_timeout_set, traffic_class_set;
    bool has_path, peer_is_gone, bond_has_moved;
    uint8_t ack_timeout, traffic_class; /* the options, where they are set */
    uint8_t initiator_depth, responder_resources, retry_count, rnr_retry_count;
    uint64_t deadline_ms; /* 0 for none */
    _Atomic uint64_t *binding;
    int tcp_socket; /* holds the port number on iWARP; or -1 */
    unsigned backlog_room;
    LIST_ENTRY(cm_id) in_listeners;
};

static inline const struct model_port *cm_port(const struct cm_end *end)
{
    return end->port_index == MODEL_NONE ? NULL : model_port_at(end->port_index);
}

static inline bool cm_is_iwarp(const struct cm_id *id)
{
    return cm_port(&id->local) && cm_port(&id->local)->link == MODEL_IWARP;
}

static inline bool cm_is_datagram(const struct cm_id *id)
{
    return id->qp_type == IBV_QPT_UD;
}

/* Convert the address of a command's response buffer to a pointer. */
static inline void *cm_response(uint64_t address)
{
    return (void *)(uintptr_t)address;
}

#endif
