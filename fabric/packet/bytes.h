/* Big-endian fields of 1 to 8 bytes. Each call moves the position past its field. */
#ifndef FABRIC_PACKET_BYTES_H
#define FABRIC_PACKET_BYTES_H

#include <endian.h>
#include <stdint.h>
#include <string.h>

static inline void put_field(uint8_t **at, size_t bytes, uint64_t value)
{
    value = htobe64(value);
    memcpy(*at, (uint8_t *)&value + sizeof(value) - bytes, bytes);
    *at += bytes;
}

static inline uint64_t get_field(const uint8_t **at, size_t bytes)
{
    uint64_t value = 0;
    memcpy((uint8_t *)&value + sizeof(value) - bytes, *at, bytes);
    *at += bytes;
    return be64toh(value);
}

#endif
