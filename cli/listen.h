/* --listen, as `ping` and `bench` take it. */
#ifndef CLI_LISTEN_H
#define CLI_LISTEN_H

#include <stdbool.h>
#include <verbena.h>

/*
 * Listen at @address, which may be a bare port number, or NULL for the default port. Prints the
 * port number on standard output at once, since scripts wait for it. Returns a library code.
 */
int listen_and_print_port(vb_ctx *ctx, const char *address, const vb_ep_options *options, bool json,
                          vb_listener **listener);

#endif
