/*
 * One tcp iface, whose peers are the other ends of socket pairs. It has no service thread, and its
 * clock moves only when it is told to, so what it does depends on the caller alone.
 */
#ifndef TCP_MOCK_PEER_H
#define TCP_MOCK_PEER_H

#include "harness/check.h"
#include "transport/region.h"
#include "transport/tcp/link.h"

struct mock_peer {
    struct vbi_link *link;
    struct vbi_lane *lane;
    int fd;
    uint64_t first_id;
    uint32_t ack; /* goes in each record that it sends */

    /* The frames that the link has delivered. */
    unsigned frames;
    uint64_t frame_len;
    uint8_t frame[VBI_FRAME_HEAD + VBI_TCP_BODY_MAX];
};

extern struct mock {
    struct vbi_domain *domain;
    struct vbi_iface *iface;
    const struct vbi_transport *tcp;
    int64_t now;
    struct mock_calls {
        unsigned writes, reads, epolls;
        size_t bytes_in_place; /* that the kernel moved to or from `watched` */
    } calls;
    struct iovec watched;
} mock;

void mock_open(void);
void mock_close(void); /* with all its peers */
struct mock_peer *mock_connect(void);

/* Poll until nothing more happens. */
void mock_poll(void);

/* Zeroed memory on the heap that peers may reach. After the second call it is gone. */
struct vbi_key_entry *mock_region(size_t len, unsigned access);
void mock_region_free(struct vbi_key_entry *region);

/* Write to the link, polling only while the socket is full. Bytes for an ended link are dropped. */
void mock_write(struct mock_peer *peer, const void *bytes, size_t len);
void mock_send(struct mock_peer *peer, struct vbi_tcp_head head, const void *payload, size_t len);

/* Read from the link, polling while there is nothing. False if no more is coming. */
bool mock_read(struct mock_peer *peer, void *bytes, size_t len);

/* The next record, which must be of @type. Its payload goes to @payload, unless that is NULL. */
struct vbi_tcp_head mock_expect(struct mock_peer *peer, enum vbi_tcp_type type, void *payload);

/* Have the link post a request for bytes that are not inline, or bind a new window to them. */
void mock_post(struct mock_peer *peer, enum vbi_opcode opcode, void *bytes, size_t len);
struct vbi_memory_window *mock_bind(struct mock_peer *peer, enum vbi_opcode opcode, void *bytes,
                                    size_t len);

static inline uint64_t mock_completed(const struct mock_peer *peer)
{
    return peer->lane->queue->completed - peer->first_id;
}

#endif
