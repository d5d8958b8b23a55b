/*
 * Who may be at the other end of a Unix socket. An ordinary user cannot become another, so the
 * kernel's answer is replaced here, and discover/kernel.sh has two real users.
 */
#include "choice.h"

#include "api/context.h"
#include "connect/rail_listener.h"
#include "connect/tcp.h"

#include <stdatomic.h>
#include <unistd.h>

static atomic_bool listeners_are_strangers, callers_are_strangers;

/* Only the listener's end has a name. */
static bool is_accepted(int fd)
{
    struct sockaddr_un address;
    socklen_t len = sizeof address;
    OK(getsockname(fd, (struct sockaddr *)&address, &len));
    return len > sizeof address.sun_family;
}

__typeof__(getsockopt) __real_getsockopt, __wrap_getsockopt;

int __wrap_getsockopt(int fd, int level, int name, void *value, socklen_t *len)
{
    int rc = __real_getsockopt(fd, level, name, value, len);
    if (rc == 0 && level == SOL_SOCKET && name == SO_PEERCRED &&
        (is_accepted(fd) ? callers_are_strangers : listeners_are_strangers))
        ((struct ucred *)value)->uid++;
    return rc;
}

/* Have the server of @pair publish @name for its Unix socket. Returns the one that it had. */
static uint64_t publish(struct pair *pair, uint64_t name)
{
    vb_ctx *ctx = pair->server.ctx;
    vbi_ctx_lock(ctx);
    struct vbi_rail_listener *listener =
        VBI_FIRST(&ctx->agent.rail_listeners, struct vbi_rail_listener, node);
    uint64_t old = listener->shm_name;
    listener->shm_name = name;
    vbi_ctx_unlock(ctx);
    return old;
}

static void expect_tcp(struct pair *pair, const char *note)
{
    pair_join(pair);
    expect_transport(pair->client.ep, "tcp", note);
    pair_close(pair);
}

TEST(another_user_who_holds_the_name_is_told_nothing)
{
    struct pair pair;
    struct sockaddr_un address;
    uint64_t name = vbi_random();
    int squatter = OK(socket(AF_UNIX, SOCK_STREAM, 0));
    OK(bind(squatter, (struct sockaddr *)&address, vbi_local_address(name, &address)));
    OK(listen(squatter, 1));
    pair_listen(&pair, (struct pair_options){0});
    publish(&pair, name);
    listeners_are_strangers = true;
    expect_tcp(&pair, "shm: declined: the peer's Unix socket is another user's");
    int caller = OK(accept(squatter, NULL, NULL));
    CHECK_EQ(recv(caller, &name, sizeof name, 0), 0);
    close(caller);
    close(squatter);
}

TEST(a_caller_of_another_user_is_turned_away)
{
    struct pair pair;
    pair_listen(&pair, (struct pair_options){0});
    callers_are_strangers = true;
    expect_tcp(&pair, "shm: declined: the peer says: it is another user's");
}

TEST(another_context_at_the_name_is_not_taken_for_the_peer)
{
    struct pair pair, other;
    pair_listen(&pair, (struct pair_options){0});
    pair_listen(&other, (struct pair_options){0});
    publish(&pair, publish(&other, 0));
    expect_tcp(&pair, "not the process that was meant");
    expect_no_event(&other.server);
    pair_close(&other);
}

TEST(without_tcp_the_error_names_the_other_user)
{
    struct pair pair;
    pair_listen_by(&pair, "shm", "shm");
    listeners_are_strangers = true;
    FAILS(vb_connect(pair.client.ctx, pair.target, NULL, &pair.client.ep), VB_EUNREACH);
    expect_error("transports", "another user's");
    pair_close(&pair);
}
