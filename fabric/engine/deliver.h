/* The responder's work for a message: take a posted receive, fill it, and write its CQE. */
#ifndef FABRIC_ENGINE_DELIVER_H
#define FABRIC_ENGINE_DELIVER_H

#include "engine/request.h"

enum verdict deliver_send(struct request *request);
enum verdict deliver_write(struct request *request, const struct place *target);

/* Fail the receive that a refused write with immediate data would have completed. */
enum verdict deliver_refusal(struct request *request);

/* Give back the receive of a message from the wire that will not be finished. */
void deliver_abandon(struct qp *qp, struct inbound *inbound);

/* Fill the first @length bytes of a receive's buffers, leaving out the first @skip. */
enum copy_result deliver_bytes(struct accessor *accessor, const struct scope *scope,
                               const struct taken_receive *receive, uint32_t skip, uint32_t length,
                               struct cursor *payload);

#endif
