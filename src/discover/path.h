/*
 * Path records. A program needs privileges to ask the subnet manager itself, so the kernel asks for
 * it: rdma_cm resolves a route between two GIDs, given as AF_IB addresses.
 */
#pragma once

#include "discover/ports.h"

/* A GID as an address for rdma_cm's RDMA_PS_TCP. A @port of 0 stands for any. */
void vbi_gid_to_sockaddr(const uint8_t gid[16], uint16_t pkey, uint16_t port,
                         struct sockaddr_storage *address);

/* What the subnet manager says of a path on InfiniBand. */
struct vbi_path_record {
    uint32_t mtu; /* bytes */
    uint16_t dlid;
    uint8_t service_level;
};

/*
 * Ask for the path from @port to @gid in partition @pkey, blocking for up to @timeout_ms. Answers
 * are cached for the process. VB_EUNREACH means that there is no such path, and any other code
 * that the question could not be asked.
 */
int vbi_path_lookup(const vb_port *port, const uint8_t gid[16], uint16_t pkey, int timeout_ms,
                    struct vbi_path_record *record);

/* The same in three steps, of which only the last blocks. A query may outlive its snapshot. */
struct vbi_path_query {
    struct vbi_path_ends {
        uint8_t source[16], destination[16];
        uint16_t pkey;
    } ends;
    char port[VBI_TEXT_MAX];
};

int vbi_path_query_init(const vb_port *port, const uint8_t gid[16], uint16_t pkey,
                        struct vbi_path_query *query);
bool vbi_path_cached(const struct vbi_path_query *query, struct vbi_path_record *record);
int vbi_path_ask(const struct vbi_path_query *query, int timeout_ms,
                 struct vbi_path_record *record);

/* Read the record of a route that rdma_cm has resolved. False if it has none, as on iWARP. */
struct rdma_route;
bool vbi_path_of_route(const struct rdma_route *route, struct vbi_path_record *record);

/* Drop the cached paths, after a port or the subnet manager changed. */
void vbi_path_forget(void);
