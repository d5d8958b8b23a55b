/* Driving stock librdmacm by hand. Every id and channel made here is destroyed after the test. */
#ifndef TESTS_RUN_CM_FIXTURE_H
#define TESTS_RUN_CM_FIXTURE_H

#include "peers.h"

#include <errno.h>
#include <rdma/rdma_cma.h>
#include <stdbool.h>

enum {
    PORT = 7000
};

/* An event that has been acknowledged. */
struct event {
    struct rdma_cm_event cm;
    uint8_t data[UINT8_MAX];
};

struct pair {
    struct rdma_cm_id *client, *server;
};

struct rdma_event_channel *new_channel(void);
struct rdma_cm_id *new_id(enum rdma_port_space space); /* on a channel of its own */
struct rdma_cm_id *new_id_on(struct rdma_event_channel *channel, enum rdma_port_space space);
void destroy_id(struct rdma_cm_id *id);

bool has_event(const struct rdma_cm_id *id);
struct event next_event(struct rdma_event_channel *channel);

/* The next event on the id's channel must be this. */
struct event expect(const struct rdma_cm_id *id, enum rdma_cm_event_type type, int status);

struct rdma_cm_id *listener_at(struct sockaddr *address, enum rdma_port_space space);

/* Resolve the address and the route. */
struct rdma_cm_id *route_to(struct rdma_cm_id *id, struct sockaddr *address);

/* Connect to a peer that accepts by itself, without a queue pair. */
struct rdma_cm_id *connected_to(const char *address);

/* Connect two ids of this process, with queue pairs. */
struct pair connect_pair(struct rdma_cm_id *listener, struct sockaddr *address);
void add_queue_pair(struct rdma_cm_id *id);

/* The role accept_all accepts every request at the address in its argument, and prints each event.
 */

#endif
