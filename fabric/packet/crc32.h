/* CRC-32, by ISA-L, which is loaded only once a packet needs it. */
#ifndef FABRIC_PACKET_CRC32_H
#define FABRIC_PACKET_CRC32_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Returns false, and complains once, if ISA-L is missing. Every CRC is then 0. */
bool crc32_load(void);

/* Continue @crc, which is 0 at first. */
uint32_t crc32_add(uint32_t crc, const void *bytes, size_t size);

#endif
