/* A port forwarder, such as `ssh -L` or a container's proxy. */
#ifndef SUPPORT_FORWARDER_H
#define SUPPORT_FORWARDER_H

#include "support/peers.h"

/*
 * Start a peer on @host that relays its port 9000 to @port of @server. Like any server, it sends
 * the test its port once it listens. End it with peer_kill().
 *
 * After its first caller, it hangs up on as many as TEST_FORWARD_MISSES says.
 */
struct peer *forwarder_start(const char *host, const char *server, unsigned port);

#endif
