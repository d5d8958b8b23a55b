/* Each host's port spaces: which process has bound a port number, and which listens on it. */
#ifndef FABRIC_CM_PORTS_H
#define FABRIC_CM_PORTS_H

#include "cm/cm.h"

/* Bind the id's port number, or a free one if that is 0. @may_listen means an explicit bind. */
int cm_take_port(struct cm_id *id, bool may_listen);

int cm_listen_on_port(struct cm_id *id);

/* Release the TCP port that an iWARP id reserves in case it listens. */
void cm_release_tcp_port(struct cm_id *id);

void cm_release_port(struct cm_id *id);

/* Whether a request for @target is one for this listener. */
bool cm_listener_matches(const struct cm_id *listener, const struct cm_end *target);

/* The process that listens at the id's peer address, or 0. */
model_id cm_find_listener(const struct cm_id *id);

/*
 * The same for a stranger's request to this host. It needs no lock, and allocates no shared memory
 * for the port number.
 */
int cm_read_listener(uint16_t port_space, const struct cm_end *target, model_id *listener);

#endif
