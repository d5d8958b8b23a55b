/* What the connection manager does to an iWARP queue pair. */
#ifndef FABRIC_CONTROL_IWARP_H
#define FABRIC_CONTROL_IWARP_H

#include "model/topology.h"

/*
 * Put one of this process's iWARP queue pairs in RTS, connected to a peer's. If this end is not the
 * @initiator, its requests wait until the peer's first has arrived. @ord and @ird are the reads it
 * may issue and answer. Returns 0, or EINVAL if there is no such queue pair or it is in use.
 */
int iwarp_connect(const struct model_port *local, uint32_t qpn, const struct model_port *peer,
                  uint32_t peer_qpn, bool initiator, uint8_t ord, uint8_t ird);

/* Move it to ERR; its work is flushed soon after. Does nothing if it has gone. Takes no lock. */
void iwarp_close(const struct model_port *local, uint32_t qpn);

#endif
