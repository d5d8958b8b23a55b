/* A connection manager that a test plays by hand, from a socket at $TEST_PEER (cm.sh). */
#ifndef TESTS_WIRE_MAD_PEER_H
#define TESTS_WIRE_MAD_PEER_H

#include "packet/mad.h"
#include "run/cm_fixture.h"

enum {
    PEER_PORT = 7471,
    PEER_PSN = 0x123456
};

/* The address in this variable of the environment. */
struct model_ip ip_in(const char *variable);
struct sockaddr *address_in(const char *variable, unsigned port);

/* A communication id that no earlier test has used, so that their late MADs are told apart. */
uint32_t new_peer_id(void);

/* A valid REQ or SIDR_REQ for PORT, with a new id and QP number and the private data "hello". */
struct mad new_request(enum mad_type type);

/* The peer's next message, in the connection that @received belongs to. */
struct mad answer_to(const struct mad *received, enum mad_type type);

/* The peer's process has ended, without a word. */
void close_peer_socket(void);

void send_mad(const struct mad *mad);
void send_mad_from(const char *variable, const struct mad *mad);
void send_packet(const struct packet *packet);

/*
 * The next MAD for this id of the peer must be of this type, unless it is a retransmission of
 * another. With id 0, which requests have, MADs of other types are passed over.
 */
struct mad expect_mad(enum mad_type type, uint32_t peer_id);

#endif
