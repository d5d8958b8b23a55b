/* What a cluster's administrator hands out: the settings that every path obeys. */
#pragma once

#include <stdint.h>

enum {
    VBI_NOT_SET = -1
};

struct vbi_path_settings {
    int traffic_class; /* if not set, the one that rdma_cm uses */
    int service_level; /* if not set, the path record's */
    uint32_t mtu;      /* the most bytes in a packet; a power of two from 256 to 4,096 */
    uint16_t pkey;     /* the partition, without its membership bit; 0 to choose one */
    uint8_t ack_timeout;
    uint8_t rails; /* the most that an endpoint uses; at least 1 */
};
