/*
 * Path records. A program needs privileges to ask the subnet manager itself, so the kernel asks for
 * it: rdma_cm resolves a route between two GIDs, given as AF_IB addresses.
 */
#pragma once

#include "discover/ports.h"

/* A GID as an address for rdma_cm's RDMA_PS_TCP. A @port of 0 stands for any. */
void vbi_gid_to_sockaddr(const uint8_t gid[16], uint16_t pkey, uint16_t port,
                         struct sockaddr_storage *address);

/* The same for an IP address. @scope counts only for IPv6. */
void vbi_ip_to_storage(const uint8_t ip[16], uint16_t port, uint32_t scope,
                       struct sockaddr_storage *address);

/* What the subnet manager says of a path on InfiniBand, and what rdma_cm would use on RoCE. */
struct vbi_path_record {
    uint32_t mtu;  /* bytes */
    uint16_t dlid; /* a router's, if the peer is in another subnet */
    uint8_t service_level, traffic_class, hop_limit;
};

/* A question that may outlive its snapshot. Answers are cached for the process. */
struct vbi_path_query {
    struct vbi_path_ends {
        uint8_t source[16], destination[16];
        uint32_t scope;
        int16_t traffic_class;
        uint16_t pkey; /* 0 if the ends are IP addresses */
    } ends;
    char port[VBI_TEXT_MAX];
};

/* For the path from @port to @gid in the partition of @pkey. */
int vbi_path_query_init(const vb_port *port, const uint8_t gid[16], uint16_t pkey,
                        struct vbi_path_query *query);

/*
 * For the traffic class and service level that rdma_cm gives connections from a RoCE @address, or
 * for the level that goes with @traffic_class unless that is negative. Only root can read the
 * administrator's setting directly, so this resolves a route from @address to itself.
 */
void vbi_class_query_init(const vb_address *address, int traffic_class,
                          struct vbi_path_query *query);

bool vbi_path_cached(const struct vbi_path_query *query, struct vbi_path_record *record);

/*
 * Blocks for up to @timeout_ms. VB_EUNREACH means that there is no such path, and any other code
 * that the question could not be asked.
 */
int vbi_path_ask(const struct vbi_path_query *query, int timeout_ms,
                 struct vbi_path_record *record);

/* Read the record of a route that rdma_cm has resolved. False if it has none, as on iWARP. */
struct rdma_route;
bool vbi_path_of_route(const struct rdma_route *route, struct vbi_path_record *record);

/* Drop the cached paths, after a port or the subnet manager changed. */
void vbi_path_forget(void);
