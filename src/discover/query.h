/* Resolving an address and a route with rdma_cm, without connecting. */
#pragma once

#include <netinet/in.h>
#include <stdbool.h>

struct vbi_query {
    struct rdma_event_channel *channel;
    struct rdma_cm_id *id; /* holds the answer */
    struct sockaddr_storage destination;
    int64_t deadline;
    int wait_ms; /* for the address, at the last asking */
    bool has_address;
};

/* Make the channel, and an id in the port space @space. */
int vbi_query_begin(struct vbi_query *query, int space);

struct vbi_question {
    struct sockaddr_storage source, destination; /* a source of all zeros is left to the routes */
    int traffic_class; /* if it is negative, the answer has rdma_cm's default */
};

/*
 * Resolve the address and then the route, giving up at @deadline.
 *
 * Returns 0; VB_EUNREACH or VB_ETIMEDOUT if there is no way or no answer, with only the cause as
 * its text; or another code if the question could not be asked. End the query in every case.
 */
int vbi_query_route(struct vbi_query *query, const struct vbi_question *question, int64_t deadline);

/* The same without blocking. After VB_EAGAIN, advance when the channel is readable or time is up.
 */
int vbi_query_start(struct vbi_query *query, const struct vbi_question *question, int64_t deadline);
int vbi_query_advance(struct vbi_query *query);

void vbi_query_end(struct vbi_query *query);
