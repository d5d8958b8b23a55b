/* Finding the responder that a request reaches, and explaining why it reaches none. */
#ifndef FABRIC_ENGINE_PATH_LOOKUP_H
#define FABRIC_ENGINE_PATH_LOOKUP_H

#include "engine/request.h"

/* Fill in the queue pair's path. After DONE it may still be empty; then call again. */
enum verdict path_lookup(struct request *request);

/* The path from @peer, which stands in for a sender across the wire, to a QP of this process. */
void path_lead_to(struct qp *peer, const struct qp *qp);

#endif
