/* The responder: it checks a request and executes it. */
#ifndef FABRIC_ENGINE_RESPONDER_H
#define FABRIC_ENGINE_RESPONDER_H

#include "engine/request.h"

/* Call these during a remote access, with a current path. */
enum verdict respond(struct request *request);
enum verdict respond_to_write_ends(struct request *request);
enum verdict respond_to_read_again(struct request *request);

#endif
