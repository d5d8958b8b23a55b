/* What the tests of this folder share. */
#ifndef CHOICE_H
#define CHOICE_H

#include "support/support.h"

/* The one that VERBENA_TRANSPORTS names, in the suites that run for each. */
const char *tested_transport(void);

/* @ep is connected by @transport, and its notes hold @note. */
void expect_transport(vb_ep *ep, const char *transport, const char *note);

/* The last failure has @id, and its text holds @part. */
void expect_error(const char *id, const char *part);

/* Open both contexts of @pair, each with its own transports, and listen. */
void pair_listen_by(struct pair *pair, const char *client, const char *server);

/* Connect a pair that listens, and accept. */
void pair_join(struct pair *pair);

/* A peer on @host, or on this one if that is NULL, that echoes until its one client ends. */
struct peer *start_echo_server(const char *host);

#endif
