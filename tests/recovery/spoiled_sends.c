/* Paths that lose only some kinds of packet. These tests run on node-a of the cluster topology. */
#include "harness/harness.h"
#include "posts.h"

#include <errno.h>
#include <stdatomic.h>

enum {
    HEAD_BYTES = 28, /* hold a handshake message's type and the name of its attempt */
    GREETINGS = 3
};

static atomic_bool loses_first_datagram, carries_only_datagrams, loses_acknowledgements;
static _Thread_local bool loses_own_datagrams;

/* Spoils the first datagram and all its repeats, which their receiver then ignores. */
static int post_or_spoil(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad)
{
    static uint8_t first[HEAD_BYTES];
    static bool has_first;
    if (qp->qp_type == IBV_QPT_UD && loses_first_datagram) {
        uint8_t *head = (uint8_t *)(uintptr_t)wr->sg_list->addr;
        if (!has_first)
            memcpy(first, head, HEAD_BYTES);
        has_first = true;
        if (memcmp(first, head, HEAD_BYTES) == 0)
            memset(head, 0, HEAD_BYTES);
    }
    if (qp->qp_type == IBV_QPT_UD && loses_own_datagrams)
        memset((void *)(uintptr_t)wr->sg_list->addr, 0, HEAD_BYTES);
    if (qp->qp_type != IBV_QPT_UD && loses_acknowledgements)
        wr->send_flags &= ~IBV_SEND_SIGNALED;
    return qp->qp_type != IBV_QPT_UD && carries_only_datagrams ? EIO : real_post_send(qp, wr, bad);
}

__attribute__((constructor)) static void spoil_by_default(void)
{
    post_hook = post_or_spoil;
}

ROLE(greeter)
{
    loses_first_datagram = true;
    struct end end = serve(NULL);
    for (int tag = 0; tag < GREETINGS; tag++)
        send_tagged(end.ep, 20, tag);
    OK(vb_flush(end.ep, NULL));
    recv_tagged(end.ep, 20, GREETINGS);
    CHECK_EQ(info_of(end.ep)->recoveries, 1);
    OK(vb_close(end.ctx));
}

TEST(messages_that_the_card_confirmed_survive_the_loss_of_the_first_proof)
{
    struct peer *server = peer_start_on("node-b", greeter);
    struct end end = dial(server, NULL);
    for (int tag = 0; tag < GREETINGS; tag++)
        recv_tagged(end.ep, 20, tag);
    send_tagged(end.ep, 20, GREETINGS);
    peer_join(server);
    OK(vb_close(end.ctx));
}

ROLE(receiver_of_nothing)
{
    struct end end = serve(NULL);
    FAILS(vb_recv(end.ep, NULL, 0, NULL, NULL), VB_EPEER);
    vb_close(end.ctx);
}

TEST(a_path_that_connects_but_never_delivers_is_given_up)
{
    struct peer *server = peer_start_on("node-b", receiver_of_nothing);
    struct end end = dial(server, NULL);
    carries_only_datagrams = true;
    int rc = vb_send(end.ep, "x", 1, NULL);
    FAILS(rc ? rc : vb_flush(end.ep, NULL), VB_EPEER);
    SAYS(vb_error_id(), "path-failed");
    SAYS(vb_error(), "node-b");
    vb_close(end.ctx);
    peer_join(server);
}

ROLE(receiver_whose_farewell_is_lost)
{
    struct end end = serve(NULL);
    loses_own_datagrams = true;
    recv_tagged(end.ep, 20, 1);
    FAILS(vb_recv(end.ep, NULL, 0, NULL, NULL), VB_ECLOSED);
    OK(vb_ep_close(end.ep, NULL));
    hear(director);
    OK(vb_close(end.ctx));
}

TEST(a_close_succeeds_though_its_acknowledgement_and_the_farewell_are_lost)
{
    struct peer *server = peer_start_on("node-b", receiver_whose_farewell_is_lost);
    struct end end = dial(server, NULL);
    loses_acknowledgements = true;
    send_tagged(end.ep, 20, 1);
    OK(vb_close(end.ctx));
    tell(server, 0);
    peer_join(server);
}
