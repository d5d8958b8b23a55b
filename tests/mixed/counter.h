/* A word of this process's, to which a peer on each transport adds while the owner makes no call.
 */
#ifndef MIXED_COUNTER_H
#define MIXED_COUNTER_H

#include "support/support.h"

enum way {
    SHM,
    TCP,
    RDMA,
    WAYS
};

/* A peer of shm maps the first kind, and asks the owner for the second. */
enum memory {
    ALLOCATED,
    OWN,
    MEMORIES
};

/* The word ends its region, so it is not in the first part where a card registers that in parts. */
enum {
    COUNTER_WORDS = 64 * 1024
};

struct counter {
    vb_ctx *ctx;
    vb_listener *listener;
    vb_mem *mem;
    uint64_t *word;
    struct peer *peers[WAYS];
    uint64_t count, tickets; /* the additions so far, and the sum of the values that they found */
    uint64_t own[COUNTER_WORDS];
};

void counter_open(struct counter *counter, enum memory memory);

/* Start the peer, and give it the key of @mem, which must hold the word. */
void counter_connect(struct counter *counter, enum way way, const vb_mem *mem);

/* Have the peer add until it is stopped. Returns after its first @least additions. */
void counter_start(struct counter *counter, enum way way, size_t least);
void counter_stop(struct counter *counter, enum way way);

/* Have the peer try one addition, and give its result. If that is a failure, it must add nothing.
 */
int counter_try(struct counter *counter, enum way way);

void counter_disconnect(struct counter *counter, enum way way);

/* No addition may have been lost, and no two may have found the same value. */
void counter_check_and_close(struct counter *counter);

#endif
