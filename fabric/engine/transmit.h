/* Sending a request to its responder, and what the wire's faults do to it on the way. */
#ifndef FABRIC_ENGINE_TRANSMIT_H
#define FABRIC_ENGINE_TRANSMIT_H

#include "engine/request.h"

enum {
    REORDER_DELAY_MS = 1 /* the longest that a reordered packet waits for the next */
};

enum verdict transmit(struct request *request);

/* Let go of the packet that is being reordered, if there is one. */
void transmit_reordered(struct qp *qp);

/* Send a request that has executed again. Returns DONE if the responder acknowledges it. */
enum verdict transmit_duplicate(struct request *request);

/* Place the ends of an RDMA WRITE ahead of the rest. Returns false, harmlessly, at any doubt. */
bool transmit_write_ends(struct request *request);

/* Have the responder read again for an RDMA READ that has executed, as it does for a duplicate. */
enum verdict transmit_read_again(struct request *request);

/* The port that the request is addressed to; NULL for a group, or if there is none. */
const struct model_port *transmit_destination(struct request *request);

#endif
