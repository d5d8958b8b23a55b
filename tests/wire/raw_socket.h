/* A plain UDP socket on RoCE's port, as the peer of the enclosing `verbena run --wire`. */
#ifndef TESTS_WIRE_RAW_SOCKET_H
#define TESTS_WIRE_RAW_SOCKET_H

#include "model/wire.h"
#include "packet/icrc.h"
#include "verbs/fixture.h"

/* The fabric's address with another last byte. The socket has RAW_HOST. */
struct model_ip nearby_address(uint8_t last_byte);

enum {
    RAW_HOST = 3
};

extern int raw_fd;

/* A socket on the port of @address, or -1. */
int bind_roce_port(struct model_ip address, bool reuses_port);

/* The descriptor that this process has on the fabric's port, or -1. */
int find_port_socket(void);

/* An end in RTS, whose peer is at @address. */
struct end *end_towards(struct model_ip address, struct end_options options);

/* Write a UD packet that holds @value, as the socket would send it. Returns its whole size. */
size_t raw_write_value(uint8_t *out, uint32_t qpn, uint32_t value, uint16_t identification);

/* Send a datagram, which the kernel cuts into parts of @segment_size unless that is 0. */
void raw_send(const void *bytes, size_t size, int segment_size);
void raw_send_value(uint32_t qpn, uint32_t value);

/* Post the receive for one such packet; wait for the next, post it again and return its value. */
void await_value_at(struct end *end, unsigned slot);
uint32_t next_value(struct end *end);

struct raw_arrival {
    struct packet packet; /* its payload lasts until the next call */
    struct icrc_headers headers;
    int traffic_class, hop_limit;
};

/* Wait for a packet, whose ICRC must be right. */
struct raw_arrival raw_receive(void);

#endif
