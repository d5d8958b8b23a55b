/*
 * Control messages in datagrams:  digest of the message (8)  length (2)  index (1)  count (1) piece
 *
 * Nothing here is acknowledged. The sender repeats the whole message, and its pieces add up.
 */
#pragma once

#include "connect/message.h"

enum {
    VBI_FRAGMENT_HEAD = 12
};

unsigned vbi_fragment_count(size_t len, uint32_t mtu);

/* Write piece @index into @packet, and return the packet's length. */
size_t vbi_fragment_write(const uint8_t *message, size_t len, uint32_t mtu, unsigned index,
                          uint8_t *packet);

/* A fixed number of unfinished messages, of which the oldest gives way. free() frees it. */
struct vbi_reassembly *vbi_reassembly_create(void);

/* If @packet completes a message, store that and return its length; else return 0. */
size_t vbi_reassemble(struct vbi_reassembly *reassembly, const uint8_t *packet, size_t len,
                      uint8_t message[VBI_MESSAGE_MAX]);
