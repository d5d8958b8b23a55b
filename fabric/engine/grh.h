/* The Global Route Header, or the IP header in its place, that a datagram's receiver sees. */
#ifndef FABRIC_ENGINE_GRH_H
#define FABRIC_ENGINE_GRH_H

#include "engine/request.h"

/* What a datagram's receiver finds in its first 40 bytes. Returns the value for wc.sl. */
uint8_t grh_build(const struct request *request, uint8_t grh[GRH_BYTES]);

#endif
