/* One host's unfinished handshakes at a listener with few descriptors. It runs on plain-a. */
#include "choice.h"

#include <fcntl.h>
#include <sys/resource.h>

enum {
    LIMIT = 64,
    SHARE = LIMIT / 8
};

ROLE(dials_many_times)
{
    vb_ctx *ctx;
    vb_ep *ep;
    const char *target = target_of("plain-a", peer_recv(parent));
    OK(vb_open(NULL, &ctx));
    for (int i = 0; i < LIMIT; i++)
        OK(vb_connect(ctx, target, VB_EP_OPTIONS(.flags = VB_ASYNC), &ep));
    peer_recv(parent); /* It is killed here. */
}

ROLE(dials_late)
{
    vb_ctx *ctx;
    vb_ep *ep;
    const char *target = target_of("plain-a", peer_recv(parent));
    OK(vb_open(NULL, &ctx));
    OK(vb_connect(ctx, target, VB_EP_OPTIONS(.data = "late", .data_len = 4), &ep));
    peer_send(parent, 0);
    peer_recv(parent);
}

TEST(they_leave_descriptors_for_the_program_and_for_other_hosts)
{
    struct end end = {0};
    struct peer *many = peer_start_on("plain-b", dials_many_times);
    struct peer *late = peer_start_on("gateway", dials_late);
    OK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){LIMIT, LIMIT}));
    OK(vb_open(NULL, &end.ctx));
    OK(vb_listen(end.ctx, listen_address(0), VB_EP_OPTIONS(.flags = VB_ASK), &end.listener));
    peer_send(many, vb_listener_port(end.listener));
    for (int i = 0; i < SHARE; i++)
        AWAIT(&end, VB_EV_REQUEST);
    expect_no_event(&end);
    OK(open("/dev/null", O_RDONLY | O_CLOEXEC));
    peer_send(late, vb_listener_port(end.listener));
    while (!peer_has_sent(late)) {
        vb_event event;
        if (OK(vb_poll(end.ctx, &event, 1, 5)) && event.kind == VB_EV_REQUEST && event.len)
            OK(vb_accept(end.listener, VB_OP(.value = event.value), &end.ep));
    }
    peer_recv(late);
    peer_kill(many);
    peer_kill(late);
    vb_close(end.ctx);
}
