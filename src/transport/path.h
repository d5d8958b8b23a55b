/* The way from one of our ports to one of a peer's, or to a multicast group. */
#ifndef VBI_TRANSPORT_PATH_H
#define VBI_TRANSPORT_PATH_H

#include <stdbool.h>
#include <stdint.h>

struct vbi_path {
    uint8_t gid[16], peer_gid[16];
    uint64_t guid, peer_guid;
    uint32_t mtu, peer_mtu; /* bytes */
    uint32_t speed_mbps, flow_label;
    uint16_t pkey, pkey_index, peer_lid;
    uint8_t port, gid_index, service_level, traffic_class, hop_limit, path_bits, static_rate;
    bool is_global; /* its packets have a GRH */
};

#endif
