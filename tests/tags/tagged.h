/* Short tagged messages that hold one number. */
#ifndef TESTS_TAGS_TAGGED_H
#define TESTS_TAGS_TAGGED_H

#include "support/support.h"

#define TAG(t, ...) VB_OP(.flags = VB_TAGGED, .tag = (t), __VA_ARGS__)
#define ASYNC_TAG(t, ...) VB_OP(.flags = VB_TAGGED | VB_ASYNC, .tag = (t), __VA_ARGS__)

static inline void send_number(vb_ep *ep, uint64_t tag, uint64_t number)
{
    OK(vb_send(ep, &number, sizeof number, TAG(tag, )));
}

static inline uint64_t recv_number(vb_ep *ep, uint64_t tag, uint64_t ignore)
{
    uint64_t number;
    size_t len;
    OK(vb_recv(ep, &number, sizeof number, &len, TAG(tag, .ignore = ignore)));
    CHECK_EQ(len, sizeof number);
    return number;
}

/* Return once the server has queued all that the client has sent. */
static inline void settle(struct pair *pair)
{
    send_tagged(pair->client.ep, 1, 0);
    recv_tagged(pair->server.ep, 1, 0);
}

#endif
