/* Connections that wait for vb_accept(), over the transport that VERBENA_TRANSPORTS names. */
#include "choice.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

enum {
    LIMIT = 128,
    SPARE = LIMIT / 8
};

ROLE(dials_until_it_must_wait)
{
    vb_ctx *ctx;
    vb_ep *ep;
    int tries = 0;
    const char *target = target_of(own_host(), peer_recv(parent));
    OK(vb_open(NULL, &ctx));
    /* A slow machine may miss the short deadline for another reason. */
    while (vb_connect(ctx, target, VB_EP_OPTIONS(.timeout_ms = 300), &ep) == 0 ||
           !strstr(vb_error(), "wait there for vb_accept()"))
        CHECK(++tries < LIMIT);
    CHECK_CONTAINS(vb_error(), "ulimit -n");
    peer_send(parent, 0);
    peer_recv(parent);
    OK(vb_connect(ctx, target, VB_EP_OPTIONS(.data = "last", .data_len = 4), &ep));
    expect_echo(ep, 8, 1);
    vb_close(ctx);
}

static void expect_spare_descriptors(void)
{
    int fds[SPARE];
    for (int i = 0; i < SPARE; i++)
        fds[i] = OK(open("/dev/null", O_RDONLY | O_CLOEXEC));
    for (int i = 0; i < SPARE; i++)
        close(fds[i]);
}

TEST(they_leave_descriptors_for_the_program_and_the_next_one_comes_in_later)
{
    struct end end = {0};
    struct peer *client = peer_start(dials_until_it_must_wait);
    OK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){LIMIT, LIMIT}));
    OK(vb_open(NULL, &end.ctx));
    OK(vb_listen(end.ctx, listen_address(0), NULL, &end.listener));
    peer_send(client, vb_listener_port(end.listener));
    peer_recv(client);
    expect_spare_descriptors();
    peer_send(client, 0);
    OK(vb_accept(end.listener, NULL, &end.ep));
    while (!info_of(end.ep)->data_len) {
        vb_ep_close(end.ep, VB_OP(.flags = VB_ABORT));
        OK(vb_accept(end.listener, NULL, &end.ep));
    }
    FAILS(echo(end.ep), VB_ECLOSED);
    vb_close(end.ctx);
    peer_join(client);
}
