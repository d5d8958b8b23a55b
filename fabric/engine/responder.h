/* The responder: it checks a request and executes it. */
#ifndef FABRIC_ENGINE_RESPONDER_H
#define FABRIC_ENGINE_RESPONDER_H

#include "engine/request.h"

/* Call these during a remote access, with a current path. */
enum verdict respond(struct request *request);
enum verdict respond_to_write_ends(struct request *request);
enum verdict respond_to_read_again(struct request *request);

/* Check the whole target of a write whose first packet has arrived. */
enum verdict respond_check_target(struct request *request, const struct ibv_sge *range);

#endif
