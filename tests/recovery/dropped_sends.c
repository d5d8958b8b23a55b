/* Paths that lose only some kinds of packet. These tests run on node-a of the cluster topology. */
#include "posts.h"
#include "support/support.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdatomic.h>

enum {
    HEAD_BYTES = 28, /* hold a handshake message's type and the name of its attempt */
    GREETINGS = 3,
    PROOFS_MAX = 2
};

static atomic_uint first_datagrams_to_lose;
static atomic_bool loses_all_datagrams, carries_only_datagrams, loses_acknowledgements;
static atomic_bool finds_receiver_failed;
static _Thread_local bool loses_own_datagrams;

/* Whether it is one of the first datagrams, or a repeat of one. */
static bool is_among_first(const void *head)
{
    static uint8_t first[PROOFS_MAX][HEAD_BYTES];
    static unsigned count;
    for (unsigned i = 0; i < first_datagrams_to_lose; i++) {
        if (i == count)
            memcpy(first[count++], head, HEAD_BYTES);
        if (memcmp(first[i], head, HEAD_BYTES) == 0)
            return true;
    }
    return false;
}

/* A datagram is dropped by zeroing its header, so that its receiver ignores it. */
static int post_or_drop(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad)
{
    if (qp->qp_type == IBV_QPT_UD && (loses_own_datagrams || loses_all_datagrams ||
                                      is_among_first((void *)(uintptr_t)wr->sg_list->addr)))
        memset((void *)(uintptr_t)wr->sg_list->addr, 0, HEAD_BYTES);
    if (qp->qp_type != IBV_QPT_UD && loses_acknowledgements)
        wr->send_flags &= ~IBV_SEND_SIGNALED;
    return qp->qp_type != IBV_QPT_UD && carries_only_datagrams ? EIO : real_post_send(qp, wr, bad);
}

__attribute__((constructor)) static void install_hook(void)
{
    post_hook = post_or_drop;
}

ROLE(greeter)
{
    first_datagrams_to_lose = 1;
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

ROLE(greeter_of_two)
{
    struct end end = {0};
    vb_ep *eps[PROOFS_MAX];
    first_datagrams_to_lose = peer_recv(parent);
    OK(vb_open(NULL, &end.ctx));
    OK(vb_listen(end.ctx, listen_address(0), NULL, &end.listener));
    peer_send(parent, vb_listener_port(end.listener));
    for (int i = 0; i < PROOFS_MAX; i++)
        OK(vb_accept(end.listener, NULL, &eps[i]));
    for (int i = 0; i < PROOFS_MAX; i++) {
        send_tagged(eps[i], 20, 1);
        OK(vb_flush(eps[i], NULL));
    }
    for (int i = 0; i < PROOFS_MAX; i++)
        recv_tagged(eps[i], 20, 2);
    OK(vb_close(end.ctx));
}

/* Under XRC both offer a receive queue pair, and only a PROOF tells which of them is used. */
static void connect_twice_at_once(unsigned proofs_to_lose)
{
    struct peer *server = peer_start_on("node-b", greeter_of_two);
    peer_send(server, proofs_to_lose);
    unsigned port = peer_recv(server);
    vb_ctx *ctx;
    vb_ep *eps[PROOFS_MAX];
    OK(vb_open(NULL, &ctx));
    loses_all_datagrams = true;
    for (int i = 0; i < PROOFS_MAX; i++)
        OK(vb_connect(ctx, target_of("node-b", port), VB_EP_OPTIONS(.flags = VB_ASYNC), &eps[i]));
    sleep_ms(100);
    loses_all_datagrams = false;
    for (int i = 0; i < PROOFS_MAX; i++) {
        recv_tagged(eps[i], 20, 1);
        send_tagged(eps[i], 20, 2);
    }
    peer_join(server);
    OK(vb_close(ctx));
}

TEST(messages_survive_the_loss_of_the_proofs_of_two_handshakes_at_once)
{
    connect_twice_at_once(PROOFS_MAX);
}

/* The dialler asks this of the receive queue pair that a PROOF names, if it is not its own. */
__attribute__((visibility("default"))) int ibv_query_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr,
                                                        int mask, struct ibv_qp_init_attr *init)
{
    __typeof__(ibv_query_qp) *real = dlsym(RTLD_NEXT, "ibv_query_qp");
    int rc = real(qp, attr, mask, init);
    if (qp->qp_type == IBV_QPT_XRC_RECV && atomic_exchange(&finds_receiver_failed, false)) {
        sleep_ms(200); /* The acceptor sends meanwhile. */
        attr->qp_state = IBV_QPS_ERR;
    }
    return rc;
}

TEST(messages_survive_a_proof_that_names_a_failed_queue_pair)
{
    finds_receiver_failed = true;
    connect_twice_at_once(0);
    CHECK_EQ(finds_receiver_failed, strcmp(getenv("VERBENA_METHODS"), "xoob") != 0);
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
    CHECK_CONTAINS(vb_error_id(), "path-failed");
    CHECK_CONTAINS(vb_error(), "node-b");
    vb_close(end.ctx);
    peer_join(server);
}

ROLE(receiver_whose_bye_is_lost)
{
    struct end end = serve(NULL);
    loses_own_datagrams = true;
    recv_tagged(end.ep, 20, 1);
    FAILS(vb_recv(end.ep, NULL, 0, NULL, NULL), VB_ECLOSED);
    OK(vb_ep_close(end.ep, NULL));
    peer_recv(parent);
    OK(vb_close(end.ctx));
}

TEST(a_close_succeeds_though_its_acknowledgement_and_the_bye_are_lost)
{
    struct peer *server = peer_start_on("node-b", receiver_whose_bye_is_lost);
    struct end end = dial(server, NULL);
    loses_acknowledgements = true;
    send_tagged(end.ep, 20, 1);
    OK(vb_close(end.ctx));
    peer_send(server, 0);
    peer_join(server);
}
