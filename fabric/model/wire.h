/* A fabric of `verbena run --wire`: this machine, whose one RoCE port has one real address. */
#ifndef FABRIC_MODEL_WIRE_H
#define FABRIC_MODEL_WIRE_H

#include "model/fabric.h"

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

#endif
