/* Resolving an address and a route with rdma_cm, without connecting. */
#pragma once

#include <netinet/in.h>

struct vbi_query {
    struct rdma_event_channel *channel;
    struct rdma_cm_id *id; /* holds the answer */
};

/* Make the channel, and an id in the port space @space. */
int vbi_query_begin(struct vbi_query *query, int space);

/*
 * Resolve the address and then the route, giving up at @deadline. @source may be NULL.
 *
 * Returns 0; VB_EUNREACH or VB_ETIMEDOUT if there is no way or no answer, with only the cause as
 * its text; or another code if the question could not be asked. End the query in every case.
 */
int vbi_query_route(struct vbi_query *query, struct sockaddr *source, struct sockaddr *destination,
                    int64_t deadline);
void vbi_query_end(struct vbi_query *query);
