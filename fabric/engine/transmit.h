/* Sending a request to its responder, with loss, duplication, reordering and multicast. */
#ifndef FABRIC_ENGINE_TRANSMIT_H
#define FABRIC_ENGINE_TRANSMIT_H

#include "engine/request.h"

enum {
    REORDER_DELAY_MS = 1 /* the longest that a reordered packet waits for the next */
};

enum verdict transmit(struct request *request);

/* Send the packet that the `reorder` fault has delayed, if there is one. */
void transmit_reordered(struct qp *qp);

/* Retransmit a request that has executed. Returns DONE if the responder acknowledges it. */
enum verdict transmit_duplicate(struct request *request);

/* Place the ends of an RDMA WRITE before the rest. Returns false, with no error, if it cannot. */
bool transmit_write_ends(struct request *request);

/* Have the responder read again for an RDMA READ that has executed, as it does for a duplicate. */
enum verdict transmit_read_again(struct request *request);

/* The port that the request is addressed to; NULL for a group, or if there is none. */
const struct model_port *transmit_destination(struct request *request);

#endif
