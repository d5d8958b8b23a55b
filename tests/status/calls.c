/* What a process tells of its blocked calls. */
#include "looking.h"

#include <signal.h>
#include <stdatomic.h>

static struct pair pair;
static atomic_int thread_id;

static void *receive_one(void *unused)
{
    thread_id = gettid();
    recv_tagged(pair.server.ep, 8, 1);
    return unused;
}

static void *poll_one(void *unused)
{
    vb_event event;
    OK(vb_poll(pair.server.ctx, &event, 1, -1));
    return unused;
}

static void *accept_one(void *unused)
{
    vb_ep *ep;
    OK(vb_accept(pair.server.listener, NULL, &ep));
    return unused;
}

TEST(each_blocked_thread_is_shown_with_its_peer_and_its_time)
{
    pair_connect(&pair);
    int64_t began_ms = now_ms();
    pthread_t receiver = thread_start(receive_one, NULL), acceptor = thread_start(accept_one, NULL);
    CHECK(!await_blocked(getpid(), "vb_accept()", "no-request")->ep);
    uint64_t first_ns = await_blocked(getpid(), "vb_recv()", "no-message")->waited_ns;
    sleep_ms(20);
    const vb_blocked_call *call = await_blocked(getpid(), "vb_recv()", "no-message");
    CHECK_EQ(call->thread_id, thread_id);
    CHECK_RANGE(call->waited_ns, first_ns + 20000000, (now_ms() + 1 - began_ms) * 1000000);
    CHECK_STR(call->ep->peer, info_of(pair.server.ep)->peer);
    CHECK_EQ(call->ep->open_receives, 1);

    vb_ep *second;
    send_tagged(pair.client.ep, 8, 1);
    OK(vb_connect(pair.client.ctx, pair.target, NULL, &second));
    thread_join(receiver);
    thread_join(acceptor);
    const vb_status *status = look_at(getpid());
    CHECK(status->context == 1 && status->next->context == 2 && !status->next->next);
    CHECK(!status->calls && !status->next->calls && status->next->endpoint_count == 2);

    pthread_t poller = thread_start(poll_one, NULL);
    await_blocked(getpid(), "vb_poll()", "no-event");
    vb_wake(pair.server.ctx);
    thread_join(poller);
    pair_close(&pair);
}

static void *send_large(void *unused)
{
    send_tagged(pair.client.ep, 2 * MIB, 1);
    return unused;
}

TEST(a_large_send_waits_for_its_receive)
{
    pair_connect(&pair);
    pthread_t sender = thread_start(send_large, NULL);
    CHECK_EQ(await_blocked(getpid(), "vb_send()", "not-received")->ep->open_operations, 1);
    recv_tagged(pair.server.ep, 2 * MIB, 1);
    thread_join(sender);
    pair_close(&pair);
}

static void *send_until_closed(void *unused)
{
    static const char bytes[1000];
    while (vb_send(pair.client.ep, bytes, sizeof bytes, NULL) == 0)
        continue;
    return unused;
}

TEST(small_sends_wait_for_the_window)
{
    pair_connect(&pair);
    pthread_t sender = thread_start(send_until_closed, NULL);
    CHECK_RANGE(await_blocked(getpid(), "vb_send()", "no-window")->ep->window_bytes, 0, 2000);
    OK(vb_ep_close(pair.server.ep, VB_OP(.flags = VB_ABORT)));
    thread_join(sender);
    vb_close(pair.client.ctx);
    OK(vb_close(pair.server.ctx));
}

ROLE(computing_server)
{
    struct end end = serve(NULL);
    recv_tagged(end.ep, 77, 1);
    peer_send(parent, getpid());
    while (!peer_has_sent(parent))
        continue;
    vb_close(end.ctx);
}

TEST(a_process_answers_while_it_computes_and_is_reported_while_it_is_stopped)
{
    struct peer *peer = peer_start(computing_server);
    pair.client = dial(peer, NULL);
    send_tagged(pair.client.ep, 77, 1);
    pid_t pid = (pid_t)peer_recv(peer);
    const vb_status *status = look_at(pid);
    CHECK(status->pid == pid && status->uid == geteuid() && !status->status && !status->calls);
    CHECK_STR(status->program, "status");
    CHECK_STR(status->endpoints[0]->transport, test_transport());
    CHECK_EQ(status->endpoints[0]->bytes_received, 77);

    peer_suspend(peer);
    status = look_at(pid);
    CHECK(status->status == VB_ETIMEDOUT && !status->endpoint_count);
    CHECK_CONTAINS(status->problem, "stopped");
    peer_signal(peer, SIGCONT);
    CHECK_EQ(look_at(pid)->status, 0);

    peer_kill(peer);
    FAILS(vb_status_query(VB_STATUS_OPTIONS(.pid = pid), &status), VB_EUNREACH);
    vb_close(pair.client.ctx);
}

ROLE(idle_server)
{
    serve(NULL);
    peer_barrier(parent);
    peer_recv(parent);
}

static void *send_empty_until_failure(void *unused)
{
    while (vb_send(pair.client.ep, "", 0, NULL) == 0)
        continue;
    return unused;
}

TEST(sends_to_a_stopped_peer_wait_for_credits)
{
    struct peer *peer = peer_start(idle_server);
    pair.client = dial(peer, NULL);
    peer_barrier(peer);
    peer_suspend(peer);
    const vb_ep_info *info = info_of(pair.client.ep);
    bool has_more_credits = info->credits * 128 >= info->window_bytes;
    pthread_t sender = thread_start(send_empty_until_failure, NULL);
    await_blocked(getpid(), "vb_send()", has_more_credits ? "no-window" : "no-credits");
    vb_ep_close(pair.client.ep, VB_OP(.flags = VB_ABORT));
    thread_join(sender);
    peer_kill(peer);
    vb_close(pair.client.ctx);
}

static void *close_client(void *unused)
{
    OK(vb_close(pair.client.ctx));
    return unused;
}

TEST(a_context_answers_while_it_closes)
{
    static char bytes[2 * MIB], sink[2 * MIB];
    pair_connect(&pair);
    OK(vb_send(pair.client.ep, bytes, sizeof bytes, ASYNC));
    pthread_t closer = thread_start(close_client, NULL);
    await_blocked(getpid(), "vb_close()", "closing");
    OK(vb_recv(pair.server.ep, sink, sizeof sink, NULL, NULL));
    thread_join(closer);
    OK(vb_close(pair.server.ctx));
}

static void *join_as_rank_1(void *rendezvous)
{
    const vb_group_options *options =
        VB_GROUP_OPTIONS(.rank = 1, .ranks = 2, .rendezvous = rendezvous, .key = "key");
    FAILS(vb_group_join(pair.client.ctx, options, &(vb_group *){NULL}), VB_EINTR);
    return NULL;
}

TEST(a_rank_that_waits_for_its_rendezvous_is_shown)
{
    OK(vb_open(NULL, &pair.client.ctx));
    pthread_t joiner = thread_start(join_as_rank_1, "127.0.0.1:7470");
    await_blocked(getpid(), "vb_group_join()", "joining");
    vb_interrupt(pair.client.ctx);
    thread_join(joiner);
    CHECK(!look_at(getpid())->calls);
    OK(vb_close(pair.client.ctx));
}

static void *dial_early(void *unused)
{
    OK(vb_connect(pair.client.ctx, "127.0.0.1:7470",
                  VB_EP_OPTIONS(.flags = VB_AWAIT_SERVER, .timeout_ms = 50000), &pair.client.ep));
    return unused;
}

TEST(a_connect_that_waits_for_its_server_counts_its_retries)
{
    OK(vb_open(NULL, &pair.client.ctx));
    OK(vb_open(NULL, &pair.server.ctx));
    pthread_t dialler = thread_start(dial_early, NULL);
    while (await_blocked(getpid(), "vb_connect()", "connecting")->ep->connect_retries < 2)
        continue;
    OK(vb_listen(pair.server.ctx, "127.0.0.1:7470", NULL, &pair.server.listener));
    thread_join(dialler);
    pair_close(&pair);
}

ROLE(receiver_to_suspend)
{
    struct end end = serve(NULL);
    peer_barrier(parent);
    peer_barrier(parent);
    OK(vb_close(end.ctx));
}

static void *send_until_interrupted(void *ep)
{
    static char bytes[MIB];
    FAILS(vb_send(ep, bytes, sizeof bytes, NULL), VB_EINTR);
    return NULL;
}

TEST(a_call_that_drains_keeps_its_peer_and_its_time)
{
    struct peer *peer = peer_start(receiver_to_suspend);
    struct end end = dial(peer, VB_OPTIONS(.timeout_ms = 200000));
    peer_barrier(peer);
    pthread_t sender = thread_start(send_until_interrupted, end.ep);
    await_blocked(getpid(), "vb_send()", "not-received");
    peer_suspend(peer);
    int64_t since_ms = now_ms() + 1;
    sleep_ms(20);
    OK(vb_interrupt(end.ctx));
    for (int i = 0; i < 4; i++) {
        int64_t least_ms = now_ms() - since_ms;
        const vb_blocked_call *call = look_at(getpid())->calls;
        CHECK(call && call->ep && (int64_t)call->waited_ns / 1000000 >= least_ms);
    }
    peer_signal(peer, SIGCONT);
    thread_join(sender);
    peer_barrier(peer);
    OK(vb_close(end.ctx));
    peer_join(peer);
}
