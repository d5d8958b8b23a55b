/* Ranks, over the one transport that VERBENA_TRANSPORTS names. */
#include "choice.h"

#include "connect/rail_listener.h"
#include "connect/tcp.h"
#include "group/group.h"

#include <unistd.h>

enum {
    RANKS = 8
};

struct rank {
    vb_ctx *ctx;
    vb_group *group;
};

static int try_join(struct rank *rank, uint32_t number, const char *key)
{
    OK(vb_open(NULL, &rank->ctx));
    return vb_group_join(rank->ctx, VB_GROUP_OPTIONS(.rank = number, .ranks = RANKS, .key = key),
                         &rank->group);
}

static struct rank join(uint32_t number)
{
    struct rank rank;
    OK(try_join(&rank, number, "secret"));
    return rank;
}

static vb_ep *ep_to(struct rank rank, int number)
{
    vb_ep *ep;
    OK(vb_group_ep(rank.group, number, &ep));
    return ep;
}

TEST(two_ranks_that_dial_each_other_get_one_connection)
{
    make_rendezvous();
    struct rank ranks[] = {join(0), join(1)};
    for (int i = 0; i < 2; i++)
        OK(vb_send(ep_to(ranks[i], !i), "", 0, VB_OP(.flags = VB_ASYNC | VB_QUIET)));
    for (int i = 0; i < 2; i++) {
        struct end end = {.ctx = ranks[i].ctx, .other = &(struct end){.ctx = ranks[!i].ctx}};
        expect_transport(AWAIT(&end, VB_EV_MESSAGE).ep, tested_transport(), "chosen");
    }
    for (int i = 0; i < 2; i++)
        OK(vb_close(ranks[i].ctx));
}

/* A context whose lock is held answers nothing. There are more of them than dial at once. */
TEST(silent_ranks_do_not_hold_up_the_connect_to_another)
{
    make_rendezvous();
    OK(setenv("VERBENA_TIMEOUT_MS", "4s", 1));
    struct rank ranks[RANKS];
    for (int i = 0; i < RANKS; i++)
        ranks[i] = join(i);
    for (int i = 1; i < RANKS - 1; i++) {
        vbi_ctx_lock(ranks[i].ctx);
        OK(vb_send(ep_to(ranks[0], i), "", 0, VB_OP(.flags = VB_ASYNC | VB_QUIET)));
    }
    expect_no_event(&(struct end){.ctx = ranks[0].ctx});
    OK(vb_send(ep_to(ranks[0], RANKS - 1), "", 0, NULL));
    for (int i = 1; i < RANKS - 1; i++)
        vbi_ctx_unlock(ranks[i].ctx);
    for (int i = 1; i < RANKS; i++)
        OK(vb_flush(ep_to(ranks[0], i), NULL));
    for (int i = 0; i < RANKS; i++)
        OK(vb_close(ranks[i].ctx));
}

ROLE(rank_that_waits)
{
    join(1);
    peer_barrier(parent);
    pause();
}

TEST(a_rank_that_died_before_its_first_use_has_left_the_job)
{
    make_rendezvous();
    struct rank rank = join(0);
    struct peer *victim = peer_start(rank_that_waits);
    peer_barrier(victim);
    peer_kill(victim);
    FAILS(vb_send(ep_to(rank, 1), "", 0, NULL), VB_EPEER);
    expect_error("peer-lost", "rank 1");
    CHECK_CONTAINS(vb_error(), "has left the job");
    vb_close(rank.ctx);
}

/* All that the rendezvous shows is not enough without the key. */
TEST(a_request_that_does_not_prove_the_key_is_refused)
{
    make_rendezvous();
    struct rank rank = join(0);
    const struct vbi_service *service = rank.group->service;
    const struct vbi_rail_listener *listener = service->terms.rail_listener;
    struct vbi_message message = {.type = VBI_MSG_REQUEST,
                                  .recipient = 2,
                                  .session = 1,
                                  .attempt = 1,
                                  .rank = 1,
                                  .method = listener->shm_name ? VBI_BY_SHM : VBI_BY_TCP,
                                  .token = service->token ^ service->key};
    union vbi_sockaddr address;
    struct vbi_socket *socket;
    struct vbi_wire in;
    vbi_ip_to_sockaddr(vbi_loopback_v4, listener->tcp_port, &address);
    OK(listener->shm_name ? vbi_socket_connect_local(NULL, listener->shm_name, &socket)
                          : vbi_socket_connect(NULL, &address, &socket));
    OK(vbi_socket_send(socket, &message, VBI_NEVER));
    OK(vbi_socket_await(socket, &in, VBI_NEVER));
    OK(vbi_message_read(in.at, (size_t)(in.end - in.at), &message));
    CHECK_EQ(message.type, VBI_MSG_REJECT);
    CHECK_CONTAINS(message.text, "another key");
    FAILS(vbi_socket_await(socket, &in, VBI_NEVER), VB_ECLOSED);
    vbi_socket_close(socket);
    OK(vb_close(rank.ctx));
}

TEST(ranks_take_their_ports_from_the_range_until_it_is_used_up)
{
    make_rendezvous();
    OK(setenv("VERBENA_TRANSPORTS", strcmp(tested_transport(), "shm") ? "tcp" : "shm,tcp", 1));
    OK(setenv("VERBENA_TCP_PORTS", "7500-7501", 1));
    struct rank ranks[3];
    for (int i = 0; i < 2; i++) {
        ranks[i] = join(i);
        CHECK_EQ(ranks[i].group->service->terms.rail_listener->tcp_port, 7500 + i);
    }
    FAILS(try_join(&ranks[2], 2, "secret"), VB_EBUSY);
    expect_error("address-in-use", "TCP ports 7500 to 7501 are all taken; VERBENA_TCP_PORTS");
    for (int i = 0; i < 3; i++)
        OK(vb_close(ranks[i].ctx));
}
