/* Clients and listeners that are hostile, silent, or not Verbena. */
#include "raw.h"
#include "support/support.h"

#include "connect/profile.h"

#include <rdma/rdma_cma.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

enum {
    DESCRIPTORS = 1024,
    CALLERS_MAX = DESCRIPTORS / 4,
    FLOOD = 3 * CALLERS_MAX,
    CLIENTS = 10,
    HANDSHAKES_MAX = 512,
    CONTROL_TEXT_BYTES = 24
};

static const char control_text[CONTROL_TEXT_BYTES + 1] = "\033]0;owned\a\2332J\r\n\b\177 rude!!";

/* Silence; garbage; the start of the longest message; and a HELLO with nothing after it. */
static int connect_with_garbage(unsigned port, unsigned turn)
{
    static const struct {
        const char *bytes;
        size_t len;
    } garbage[] = {{"", 0},
                   {"GET / HTTP/1.0\r\n\r\n", 18},
                   {"\0\20VRBN\2", 7},
                   {"\0\20VRBN\2", 7},
                   {"\21\0VRBN\2\14\0\0\0\0\0\0\0\0\0\0\0", 19}};
    return raw_connect(port, garbage[turn % COUNT(garbage)].bytes,
                       garbage[turn % COUNT(garbage)].len);
}

ROLE(flooded_server)
{
    CHECK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){DESCRIPTORS, DESCRIPTORS}) == 0);
    struct end end = serve(NULL);
    int descriptors = descriptor_count();
    int64_t heap = heap_bytes();
    for (int i = 0; i < CLIENTS; i++) {
        FAILS(echo(end.ep), VB_ECLOSED);
        OK(vb_ep_close(end.ep, NULL));
        OK(vb_accept(end.listener, NULL, &end.ep));
        CHECK_RANGE(descriptor_count(), 0, descriptors + CALLERS_MAX + 16);
        CHECK_RANGE(heap_bytes(), 0, heap + CALLERS_MAX * 5 * KIB + MIB / 2);
    }
    peer_barrier(parent);
    OK(vb_close(end.ctx));
}

static struct flood {
    unsigned port;
    atomic_uint calls;
    atomic_bool must_stop;
} flood;

static void *keep_flooding(void *unused)
{
    static int fds[FLOOD];
    for (unsigned i; (i = flood.calls) < FLOOD || !flood.must_stop; flood.calls++) {
        if (i >= FLOOD) {
            close(fds[i % FLOOD]);
            sleep_ms(1);
        }
        fds[i % FLOOD] = connect_with_garbage(flood.port, i);
    }
    for (int i = 0; i < FLOOD; i++)
        close(fds[i]);
    return unused;
}

TEST(a_flood_costs_a_listener_bounded_memory_and_starves_no_client)
{
    vb_ctx *ctx;
    vb_ep *ep;
    struct peer *server = peer_start(flooded_server);
    flood.port = peer_recv(server);
    OK(vb_open(NULL, &ctx));
    OK(vb_connect(ctx, target_of(own_host(), flood.port), NULL, &ep));
    expect_echo(ep, 100, 0);
    pthread_t thread = thread_start(keep_flooding, NULL);
    while (flood.calls < FLOOD)
        sleep_ms(1);
    for (int i = 0; i < CLIENTS; i++) {
        expect_echo(ep, LARGE_BYTES, i);
        OK(vb_ep_close(ep, NULL));
        OK(vb_connect(ctx, target_of(own_host(), flood.port), NULL, &ep));
    }
    flood.must_stop = true;
    thread_join(thread);
    peer_barrier(server);
    peer_join(server);
    OK(vb_close(ctx));
}

TEST(a_caller_that_never_asks_to_connect_is_cut_off)
{
    struct pair pair;
    int fds[5];
    shorten_timeout();
    pair_listen(&pair, (struct pair_options){0});
    for (unsigned i = 0; i < COUNT(fds); i++)
        fds[i] = connect_with_garbage(vb_listener_port(pair.server.listener), i);
    for (unsigned i = 0; i < COUNT(fds); i++)
        raw_await_hang_up(fds[i]);
    expect_no_event(&pair.server);
    pair_close(&pair);
}

/* A request as a real client would make it, from the profile that the listener gives anyone. */
static struct vbi_message request_for(unsigned port)
{
    uint8_t bytes[VBI_MESSAGE_MAX];
    struct vbi_profile profile;
    int fd = raw_connect(port, "", 0);
    raw_send(fd, &(struct vbi_message){.type = VBI_MSG_HELLO});
    struct vbi_bytes written = raw_receive(fd, bytes).profile;
    OK(vbi_profile_read(written.at, written.len, &profile));
    close(fd);
    return (struct vbi_message){.type = VBI_MSG_REQUEST,
                                .method = VBI_OOB,
                                .recipient = 2,
                                .session = 1,
                                .attempt = 1,
                                .token = profile.token,
                                .from = profile.ports->name,
                                .to = profile.ports->name};
}

static int ask(unsigned port, const struct vbi_message *request, struct vbi_message *answer)
{
    uint8_t bytes[VBI_MESSAGE_MAX];
    int fd = raw_connect(port, "", 0);
    raw_send(fd, request);
    *answer = raw_receive(fd, bytes);
    return fd;
}

TEST(a_request_without_the_token_is_refused_and_never_shown)
{
    struct pair pair;
    struct vbi_message answer;
    pair_listen(&pair, (struct pair_options){.listen = VB_EP_OPTIONS(.flags = VB_ASK)});
    unsigned port = vb_listener_port(pair.server.listener);
    struct vbi_message request = request_for(port);
    request.token++;
    raw_await_hang_up(ask(port, &request, &answer));
    CHECK_EQ(answer.type, VBI_MSG_REJECT);
    CHECK_CONTAINS(answer.text, "another key");
    expect_no_event(&pair.server);
    pair_close(&pair);
}

TEST(past_the_limit_a_handshake_is_turned_away_until_others_end)
{
    struct pair pair;
    struct vbi_message answer;
    int fds[HANDSHAKES_MAX + 1];
    pair_listen(&pair, (struct pair_options){.context = VB_OPTIONS(.timeout_ms = 600 * 1000),
                                             .listen = VB_EP_OPTIONS(.flags = VB_ASK)});
    unsigned port = vb_listener_port(pair.server.listener);
    struct vbi_message request = request_for(port);
    for (size_t i = 0; i < COUNT(fds); i++, request.recipient += 2, request.session++) {
        fds[i] = ask(port, &request, &answer);
        CHECK_EQ(answer.type, i < HANDSHAKES_MAX ? VBI_MSG_PENDING : VBI_MSG_REJECT);
    }
    CHECK_EQ(answer.reason, VBI_WHY_BUSY);
    CHECK_CONTAINS(answer.text, "512 handshakes");

    OK(vb_connect(pair.client.ctx, pair.target,
                  VB_EP_OPTIONS(.flags = VB_ASYNC, .data = "real", .data_len = 4),
                  &pair.client.ep));
    for (size_t i = 0; i < COUNT(fds); i++)
        close(fds[i]);
    vb_event event;
    do
        event = AWAIT(&pair.server, VB_EV_REQUEST);
    while (!event.len);
    OK(vb_accept(pair.server.listener, VB_OP(.value = event.value), &pair.server.ep));
    AWAIT(&pair.client, VB_EV_CONNECTED);
    expect_working(&pair);
    pair_close(&pair);
}

/* Gives the text in the rejection. */
static const char *connect_by_rdma_cm(unsigned port, const char *data, size_t len)
{
    static char text[VBI_REASON_MAX];
    struct sockaddr_in address = {AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}, {0}};
    struct rdma_conn_param offer = {.private_data = data, .private_data_len = len, .qp_num = 2};
    struct rdma_cm_id *id;
    CHECK(rdma_create_id(NULL, &id, NULL, RDMA_PS_TCP) == 0);
    CHECK(rdma_resolve_addr(id, NULL, (struct sockaddr *)&address, 10000) == 0);
    CHECK(rdma_resolve_route(id, 10000) == 0 && rdma_connect(id, &offer) != 0);
    CHECK(id->event && id->event->event == RDMA_CM_EVENT_REJECTED);
    const struct rdma_conn_param *answer = &id->event->param.conn;
    struct vbi_wire in = vbi_reader(answer->private_data, answer->private_data_len);
    OK(vbi_read_magic(&in));
    vbi_get_number(&in, 1);
    vbi_get_text(&in, text, sizeof text);
    CHECK(rdma_destroy_id(id) == 0);
    return text;
}

TEST(garbage_and_another_version_are_refused_at_the_rdma_cm_port)
{
    struct pair pair;
    pair_listen(&pair, (struct pair_options){0});
    unsigned port = vb_listener_port(pair.server.listener);
    CHECK_CONTAINS(connect_by_rdma_cm(port, "\0\0VRBN\11", 7), "version 9");
    CHECK_CONTAINS(connect_by_rdma_cm(port, "\0\0VRBN\2", 7), "cannot be used");
    for (size_t len = 0; len <= CONTROL_TEXT_BYTES; len++)
        CHECK_CONTAINS(connect_by_rdma_cm(port, control_text, len), "not a Verbena program");
    expect_no_event(&pair.server);
    OK(vb_connect(pair.client.ctx, pair.target, NULL, &pair.client.ep));
    pair_close(&pair);
}

static void expect_plain(const char *text)
{
    CHECK_CONTAINS(text, "rude!!");
    for (; *text; text++)
        CHECK_RANGE(*text, ' ', '~');
}

TEST(a_callers_name_stays_text)
{
    struct pair pair;
    struct vbi_message answer;
    pair_listen(&pair, (struct pair_options){.listen = VB_EP_OPTIONS(.flags = VB_ASK)});
    unsigned port = vb_listener_port(pair.server.listener);
    struct vbi_message request = request_for(port);
    memcpy(request.text, control_text, sizeof control_text);
    int fd = ask(port, &request, &answer);
    OK(vb_accept(pair.server.listener,
                 VB_OP(.flags = VB_ASYNC, .value = AWAIT(&pair.server, VB_EV_REQUEST).value),
                 &pair.server.ep));
    expect_plain(info_of(pair.server.ep)->peer);
    close(fd);
    OK(vb_ep_close(pair.server.ep, VB_OP(.flags = VB_ABORT)));
    pair_close(&pair);
}

/* Gives the status of a connect to a listener that answers with these bytes. */
static int connect_to_impostor(struct end *end, const void *answer, size_t len)
{
    unsigned port;
    vb_event event;
    int listener = raw_listen(&port);
    OK(vb_connect(end->ctx, target_of(own_host(), port), VB_EP_OPTIONS(.flags = VB_ASYNC),
                  &end->ep));
    int fd = accept(listener, NULL, NULL);
    CHECK_EQ(send(fd, answer, len, MSG_NOSIGNAL), len);
    while (OK(vb_poll(end->ctx, &event, 1, VB_FOREVER)) != 1 || event.kind != VB_EV_CONNECTED)
        continue;
    close(fd);
    close(listener);
    return event.status;
}

TEST(a_client_is_told_that_what_listens_is_another_version_or_no_verbena_or_silent)
{
    struct end end = {0};
    OK(vb_open(NULL, &end.ctx));
    CHECK_EQ(connect_to_impostor(&end, "\5\0VRBN\11", 7), VB_EREFUSED);
    CHECK_CONTAINS(vb_ep_error(end.ep), "version 9");
    CHECK_EQ(connect_to_impostor(&end, "SSH-2.0-OpenSSH_9.2\r\n", 21), VB_EPEER);
    CHECK_CONTAINS(vb_ep_error(end.ep), "not a Verbena program");
    OK(vb_close(end.ctx));

    shorten_timeout();
    OK(vb_open(NULL, &end.ctx));
    CHECK_EQ(connect_to_impostor(&end, "", 0), VB_ETIMEDOUT);
    OK(vb_close(end.ctx));
}

static int join_and_meet(const char *rendezvous, uint32_t rank, const char *key)
{
    vb_ctx *ctx;
    vb_group *group;
    OK(vb_open(NULL, &ctx));
    int rc = vb_group_join(
        ctx, VB_GROUP_OPTIONS(.rendezvous = rendezvous, .key = key, .rank = rank, .ranks = 2),
        &group);
    if (rc == 0)
        rc = vb_barrier(group, NULL);
    if (rc < 0)
        CHECK_CONTAINS(vb_error(), "VERBENA_JOB_KEY");
    vb_close(ctx);
    return rc;
}

ROLE(rank_0_at_a_port)
{
    OK(join_and_meet(target_of(own_host(), peer_recv(parent)), 0, "secret"));
}

TEST(strangers_at_the_rendezvous_do_not_keep_a_rank_out)
{
    unsigned port;
    int fds[FLOOD];
    close(raw_listen(&port));
    struct peer *rank_0 = peer_start(rank_0_at_a_port);
    peer_send(rank_0, port);
    FAILS(join_and_meet(target_of(own_host(), port), 1, "guess"), VB_EREFUSED);
    for (unsigned i = 0; i < FLOOD; i++)
        fds[i] = i % 2 ? connect_with_garbage(port, i / 2) : raw_connect(port, "\1\1", 2);
    OK(join_and_meet(target_of(own_host(), port), 1, "secret"));
    peer_join(rank_0);
    for (unsigned i = 0; i < FLOOD; i++)
        close(fds[i]);
}

ROLE(rank_0_with_another_key)
{
    CHECK(join_and_meet(NULL, 0, "guess") < 0);
}

TEST(a_rank_with_another_key_in_the_directory_is_refused_with_the_reason)
{
    make_rendezvous();
    struct peer *rank_0 = peer_start(rank_0_with_another_key);
    CHECK(join_and_meet(NULL, 1, "secret") < 0);
    peer_join(rank_0);
}
