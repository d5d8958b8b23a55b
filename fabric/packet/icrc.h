/*
 * RoCE v2's invariant CRC. It covers the IP and UDP headers, but for the fields that a router may
 * change, and then the packet. It follows the packet, little-endian.
 */
#ifndef FABRIC_PACKET_ICRC_H
#define FABRIC_PACKET_ICRC_H

#include "model/ip.h"
#include "packet/packet.h"

/* What the ICRC covers of the IP and UDP headers. IPv4's "don't fragment" is taken to be set. */
struct icrc_headers {
    struct model_ip source, destination;
    uint16_t source_port;
    uint16_t identification; /* of IPv4 */
};

/* Store the ICRC of the @size bytes of @packet after them. */
void icrc_append(const struct icrc_headers *headers, uint8_t *packet, size_t size);

/*
 * Check the ICRC after the @size bytes of @packet. A socket does not show the identification, so
 * the given one is only tried first. If another fits, this stores it.
 */
bool icrc_check(struct icrc_headers *headers, const uint8_t *packet, size_t size);

#endif
