/* What faults do to an open device: port events, and stopping its objects when it is removed. */
#ifndef FABRIC_CONTROL_CONTEXT_H
#define FABRIC_CONTROL_CONTEXT_H

#include "shared/objects.h"

/* Record the present state of the ports, so that only later changes raise events. */
void context_start(struct context *context);

/* Tell each context what has happened to its device. Needs the control lock. */
void contexts_review_faults(void);

/* Fail the queue pairs of a context and revoke its keys. Needs the control lock. */
void context_stop(struct context *context);

#endif
