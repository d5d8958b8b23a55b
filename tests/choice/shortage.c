/* Too few descriptors for shm. It runs on node-a. */
#include "choice.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <sys/resource.h>
#include <sys/socket.h>

enum {
    LIMIT = 200
};

static void use_half(void)
{
    OK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){LIMIT, LIMIT}));
    while (OK(open("/dev/null", O_RDONLY | O_CLOEXEC)) < LIMIT / 2 + 10)
        continue;
}

/* The kernel counts them for the whole user, so real ones would fail the tests beside this one. */
static atomic_bool too_many_are_in_flight;

__typeof__(sendmsg) __real_sendmsg, __wrap_sendmsg;

ssize_t __wrap_sendmsg(int fd, const struct msghdr *header, int flags)
{
    if (!too_many_are_in_flight || !header->msg_controllen)
        return __real_sendmsg(fd, header, flags);
    errno = ETOOMANYREFS;
    return -1;
}

static void expect_echo_by(struct peer *server, vb_ctx *ctx, const char *transport,
                           const char *note)
{
    vb_ep *ep;
    OK(vb_connect(ctx, target_of(own_host(), peer_recv(server)), NULL, &ep));
    expect_transport(ep, transport, note);
    expect_echo(ep, 8, 1);
    OK(vb_close(ctx));
    peer_join(server);
}

static vb_ctx *open_with(const char *transports)
{
    vb_ctx *ctx;
    OK(vb_open(VB_OPTIONS(.transports = transports), &ctx));
    return ctx;
}

TEST(a_dialler_that_has_used_half_of_its_descriptors_takes_rdma)
{
    struct peer *server = start_echo_server(NULL);
    use_half();
    expect_echo_by(server, open_with(NULL), "rdma", "shm: declined: half of the 200 descriptors");
}

TEST(without_rdma_it_goes_on_with_shm)
{
    struct peer *server = start_echo_server(NULL);
    use_half();
    expect_echo_by(server, open_with("^rdma"), "shm", "");
}

TEST(too_many_descriptors_in_flight_lead_to_rdma)
{
    struct peer *server = start_echo_server(NULL);
    too_many_are_in_flight = true;
    expect_echo_by(server, open_with(NULL), "rdma", "descriptors on their way");
}

TEST(without_rdma_the_dialler_waits_for_them_and_names_the_limit)
{
    struct peer *server = start_echo_server(NULL);
    const char *target = target_of(own_host(), peer_recv(server));
    vb_ctx *ctx = open_with("^rdma");
    vb_ep *ep;
    too_many_are_in_flight = true;
    FAILS(vb_connect(ctx, target, VB_EP_OPTIONS(.timeout_ms = 300), &ep), VB_ETIMEDOUT);
    CHECK_CONTAINS(vb_error(), "raise `ulimit -n`");
    OK(vb_connect(ctx, target, VB_EP_OPTIONS(.flags = VB_ASYNC), &ep));
    expect_no_event(&(struct end){.ctx = ctx});
    too_many_are_in_flight = false;
    expect_echo(ep, 8, 1);
    expect_transport(ep, "shm", "");
    OK(vb_close(ctx));
    peer_join(server);
}

/* Its first request is the one that connects, so it has been asked only once. */
ROLE(short_listener)
{
    struct end end = {0};
    bool is_in_flight = peer_recv(parent);
    OK(setenv("VERBENA_TIMEOUT_MS", "4s", 1)); /* A reply waits for a tenth of it. */
    too_many_are_in_flight = is_in_flight;
    if (!is_in_flight)
        use_half();
    OK(vb_open(NULL, &end.ctx));
    OK(vb_listen(end.ctx, listen_address(0), VB_EP_OPTIONS(.flags = is_in_flight ? 0 : VB_ASK),
                 &end.listener));
    peer_send(parent, vb_listener_port(end.listener));
    vb_event request = AWAIT(&end, VB_EV_REQUEST);
    OK(vb_accept(end.listener, VB_OP(.value = request.value), &end.ep));
    FAILS(echo(end.ep), VB_ECLOSED);
    OK(vb_close(end.ctx));
}

TEST(a_listener_that_is_short_sends_its_clients_to_rdma)
{
    for (int is_in_flight = 0; is_in_flight < 2; is_in_flight++) {
        struct peer *server = peer_start(short_listener);
        peer_send(server, is_in_flight);
        expect_echo_by(server, open_with(NULL), "rdma", "shm: declined: the peer says:");
    }
}
