/* The ends of connections: setting them up, moving checked data, and waiting for events. */
#ifndef SUPPORT_ENDS_H
#define SUPPORT_ENDS_H

#include "support/peers.h"

#include <pthread.h>
#include <verbena.h>

/* Too large for any receive queue that the suite runs with. */
#define LARGE_BYTES ((size_t)200 * 1000)

#define MEM_ALL (VB_MEM_GET | VB_MEM_PUT | VB_MEM_ATOMIC)
#define ASYNC VB_OP(.flags = VB_ASYNC)

struct end {
    vb_ctx *ctx;
    vb_listener *listener;
    vb_ep *ep;
    struct end *other; /* of a pair: it is polled while this end awaits an event */
};

/* Two ends in this process, each with a context of its own. */
struct pair {
    struct end client, server;
    char target[128];
};

/* Any may be NULL. */
struct pair_options {
    const vb_options *context;
    const vb_ep_options *connect, *listen;
};

/* Open both contexts and listen; the same, then connect and accept. */
void pair_listen(struct pair *pair, struct pair_options options);
void pair_connect_with(struct pair *pair, struct pair_options options);
void pair_connect(struct pair *pair);
void pair_close(struct pair *pair);

/* The results are valid until this thread's next call of either. */
const char *listen_address(unsigned port);
const char *target_of(const char *host, unsigned port);

/* In a role: open, listen, tell the test the port, and accept. In the test: open and connect. */
struct end serve(const vb_options *options);
struct end dial(struct peer *peer, const vb_options *options);

/* The next event, which must be of @kind and have @status. */
vb_event await_event(struct end *end, uint32_t kind, int status);
#define AWAIT(end, kind) (HERE(), await_event(end, kind, 0))
#define AWAIT_STATUS(end, kind, status) (HERE(), await_event(end, kind, status))

/* Poll both ends for a moment, and check that @end gets no event. */
void expect_no_event(struct end *end);

/* Blocking calls for one message of checked bytes. */
void send_tagged(vb_ep *ep, size_t len, uint64_t tag);
void recv_tagged(vb_ep *ep, size_t len, uint64_t tag);

/* Pass a message each way between the ends of a pair. */
void expect_working(struct pair *pair);

/* Send back every message, until the stream ends; give the code that ended it. */
int echo(vb_ep *ep);
void expect_echo(vb_ep *ep, size_t len, uint64_t tag);

struct region {
    vb_mem *mem;
    uint8_t *bytes;
    const void *key;
};

struct region region_alloc(vb_ctx *ctx, size_t len, uint32_t rights);

void send_key(vb_ep *ep, const vb_mem *mem);
void recv_key(vb_ep *ep, uint8_t key[VB_KEY_MAX]);

const vb_ep_info *info_of(vb_ep *ep);

/* Whether every card of this host has one of the VB_CAN_ capabilities. */
bool cards_can(uint32_t capability);

/* Whether the transport of the test has them. */
bool has_atomics(void);

pthread_t thread_start(void *(*run)(void *), void *argument);
void thread_join(pthread_t thread);

#endif
