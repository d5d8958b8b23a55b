/* Parts of a C test that run on another host of lab.yaml. */
#ifndef TESTS_RUN_PEERS_H
#define TESTS_RUN_PEERS_H

#include "harness/harness.h"

#include <sys/socket.h>
#include <sys/types.h>

struct peer {
    pid_t launcher, pid;
    FILE *output;
};

/* Run the ROLE() called @role on @host, and wait for its peer_is_ready(). */
struct peer peer_start(const char *host, const char *role, const char *argument);
void peer_is_ready(void);

/* The same on the wire fabric that has this address. */
struct peer peer_start_on_wire(const char *address, const char *role, const char *argument);

/* The next line that it prints must be @line. */
void peer_expect(struct peer peer, const char *line);

/* Kill it, and wait until it is gone. */
void peer_stop(struct peer peer);

/* A numeric address, perhaps with a %scope. The result lasts for a few more calls. */
struct sockaddr *address_of(const char *text, unsigned port);
socklen_t length_of(const struct sockaddr *address);

/* The reverse, without the port. The result lasts for a few more calls. */
const char *text_of(const void *address);

#endif
