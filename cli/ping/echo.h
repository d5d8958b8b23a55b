/* The listening side of `verbena ping`: it sends every message back. */
#ifndef CLI_PING_ECHO_H
#define CLI_PING_ECHO_H

#include <verbena.h>

enum {
    ECHO_MAX_BYTES = 64 << 20
};

struct echo_totals {
    uint64_t clients; /* that sent something, and have left */
    uint64_t messages;
};

/*
 * Serve the clients of @ctx's listeners until @clients have left (0 for no limit), or until an
 * interrupt. A client's failure ends only that client. Returns a library code.
 */
int echo_serve(vb_ctx *ctx, uint64_t clients, struct echo_totals *totals);

/* Free what was still in transit. Call it after vb_close(). */
void echo_free(void);

#endif
