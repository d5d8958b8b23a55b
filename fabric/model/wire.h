/* A fabric of `verbena run --wire`: this machine, whose one RoCE port has one real address. */
#ifndef FABRIC_MODEL_WIRE_H
#define FABRIC_MODEL_WIRE_H

#include "model/fabric.h"

enum {
    /* What Linux allows for the headers of a RoCE packet, so that both ends choose one MTU. */
    WIRE_HEADER_BYTES = 96
};

static inline bool model_has_wire(void)
{
    return model_topology()->has_wire;
}

static inline struct model_ip model_wire_address(void)
{
    return model_topology()->addresses[0].ip;
}

/* Whether packets to @ip leave through the UDP port. */
static inline bool model_is_across_wire(struct model_ip ip)
{
    return model_has_wire() && model_ip_is_v4(ip) == model_ip_is_v4(model_wire_address()) &&
           !model_ip_equal(ip, model_wire_address()) && !model_ip_is_any(ip) &&
           !model_ip_is_multicast(ip);
}

/* The largest RoCE MTU whose packets fit in @ip_mtu bytes, or 0. */
static inline enum ibv_mtu wire_largest_mtu(unsigned ip_mtu)
{
    enum ibv_mtu mtu = IBV_MTU_4096;
    while (mtu && (128u << mtu) + WIRE_HEADER_BYTES > ip_mtu)
        mtu--;
    return mtu;
}

#endif
