/* UDP sockets on the address of `verbena run --wire`, whose IP headers are those of icrc.h. */
#ifndef FABRIC_PACKET_SOCKET_H
#define FABRIC_PACKET_SOCKET_H

#include "model/faults.h"
#include "packet/frame.h"

/* The other end of a packet, and the IP header's fields that an address vector sets. */
struct udp_route {
    struct model_ip address;
    uint8_t traffic_class, hop_limit;
};

/* Whether no fault has taken the port down or turned its host off. */
static inline bool socket_link_is_up(void)
{
    return model_port_is_up(model_port_at(0)) && !model_host_is_off(0);
}

/* These are no cancellation points. They return -1 and set errno on failure. */
int socket_create(void);
int socket_set_option(int fd, int level, int name, int value);
int socket_bind(int fd, uint16_t port);

/* The port that the socket is bound to. */
uint16_t socket_port(int fd);

/* The headers that socket_send_to() gives the first packet of a datagram. */
struct frame_route socket_frame_route(const struct udp_route *to, uint16_t source_port);

struct datagram {
    const void *bytes;
    size_t size;
    uint16_t segment_size; /* if less than the size, the kernel cuts it into packets this long */
};

/*
 * Send to @port at the route's address. Without MSG_DONTWAIT in @flags it waits up to 10 ms for
 * room. Returns 0 or an errno value.
 */
int socket_send_to(int fd, const struct udp_route *to, uint16_t port, struct datagram datagram,
                   int flags);

#endif
