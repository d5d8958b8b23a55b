/* Queue pairs, SRQs and CQs that fail with nothing but an asynchronous event. */
#include "failing_card.h"
#include "support/support.h"

enum {
    ROUNDS = 600,   /* of messages: more than any queue has buffers */
    LINGER_MS = 150 /* many times what a stopped link waits at the least */
};

/* A pair, and its two queue pairs of the type that sends. */
struct link {
    struct pair pair;
    struct ibv_qp *client_qp, *server_qp;
};

static enum ibv_qp_type sending_type(void)
{
    const char *methods = getenv("VERBENA_METHODS");
    return methods && !strcmp(methods, "xoob") ? IBV_QPT_XRC_SEND : IBV_QPT_RC;
}

/* No keep-alive may find the failure in place of its event. */
SETUP(wait_for_ever)
{
    setenv("VERBENA_TIMEOUT_MS", "3600000", 1);
}

/* Connect the contexts of @pair once more. */
static struct link connect_again(struct pair pair)
{
    unsigned count = card_qp_count(sending_type());
    OK(vb_connect(pair.client.ctx, pair.target, NULL, &pair.client.ep));
    OK(vb_accept(pair.server.listener, NULL, &pair.server.ep));
    expect_working(&pair);
    unsigned lanes = (card_qp_count(sending_type()) - count) / 2;
    return (struct link){pair, card_qp(sending_type(), count),
                         card_qp(sending_type(), count + lanes)};
}

static struct link connect_with(const vb_options *options)
{
    struct pair pair;
    pair_listen(&pair, (struct pair_options){.context = options});
    return connect_again(pair);
}

static void poll_both(const struct pair *pair)
{
    vb_event event;
    CHECK_EQ(vb_poll(pair->client.ctx, &event, 1, 0), 0);
    CHECK_EQ(vb_poll(pair->server.ctx, &event, 1, 1), 0);
}

static void poll_for(const struct pair *pair, int ms)
{
    for (int64_t until = now_ms() + ms; now_ms() < until;)
        poll_both(pair);
}

static void await_destroyed(const struct pair *pair, const void *object)
{
    while (!card_has_destroyed(object))
        poll_both(pair);
}

static void expect_traffic(struct pair *pair, uint64_t recoveries)
{
    /* A queued flush drives both ends until they have resumed. */
    for (int i = 0; i < 2; i++) {
        struct end *end = i ? &pair->client : &pair->server;
        end->other = i ? &pair->server : &pair->client;
        OK(vb_flush(end->ep, ASYNC));
        AWAIT(end, VB_EV_DONE);
    }
    for (int i = 0; i < ROUNDS; i++)
        expect_working(pair);
    CHECK_EQ(info_of(pair->client.ep)->recoveries, recoveries);
    CHECK_EQ(info_of(pair->server.ep)->recoveries, recoveries);
}

/* With no traffic that could show the failure. */
static void expect_recovery(struct pair *pair, uint64_t count)
{
    while (info_of(pair->client.ep)->recoveries < count ||
           info_of(pair->server.ep)->recoveries < count)
        poll_both(pair);
    expect_traffic(pair, count);
}

static void *close_context(void *ctx)
{
    OK(vb_close(ctx));
    return NULL;
}

static void close_both(const struct pair *pair)
{
    pthread_t thread = thread_start(close_context, pair->client.ctx);
    close_context(pair->server.ctx);
    thread_join(thread);
}

TEST(rc_a_failed_queue_pair_is_replaced_and_no_other)
{
    static const enum ibv_event_type events[] = {IBV_EVENT_QP_FATAL, IBV_EVENT_QP_REQ_ERR,
                                                 IBV_EVENT_QP_ACCESS_ERR,
                                                 IBV_EVENT_QP_LAST_WQE_REACHED};
    struct link other = connect_with(NULL), links[COUNT(events)];
    for (size_t i = 0; i < COUNT(events); i++)
        links[i] = connect_again(other.pair);
    for (size_t i = 0; i < COUNT(events); i++) {
        card_fail_qp(i % 2 ? links[i].client_qp : links[i].server_qp, events[i]);
        expect_recovery(&links[i].pair, 1);
    }
    expect_traffic(&other.pair, 0);
    close_both(&other.pair);
}

TEST(rc_an_event_that_another_context_reads_is_acted_on)
{
    struct link link = connect_with(NULL);
    vb_ctx *sharer;
    OK(vb_open(VB_OPTIONS(.share = link.pair.server.ctx), &sharer));
    card_shun_maker_of(link.server_qp);
    card_fail_qp(link.server_qp, IBV_EVENT_QP_FATAL);
    expect_recovery(&link.pair, 1);
    OK(vb_close(sharer));
    close_both(&link.pair);
}

/* Both connections of the context recover, those of its device do not, and later ones work. */
static void expect_replacement(void (*fail)(void *object), void *(*choose)(struct ibv_qp *qp))
{
    struct link first = connect_with(VB_OPTIONS(.queues = getenv("TEST_QUEUES")));
    struct link second = connect_again(first.pair);
    void *object = choose(first.server_qp);
    struct link bystander =
        connect_with(VB_OPTIONS(.queues = getenv("TEST_QUEUES"), .share = first.pair.server.ctx));
    fail(object);
    expect_recovery(&first.pair, 1);
    expect_recovery(&second.pair, 1);
    await_destroyed(&first.pair, object);
    struct link later = connect_again(first.pair);
    expect_traffic(&later.pair, 0);
    expect_traffic(&bystander.pair, 0);
    close_both(&bystander.pair);
    close_both(&first.pair);
}

static void fail_cq(void *cq)
{
    card_fail_cq(cq);
}

static void fail_srq(void *srq)
{
    card_fail_srq(srq);
}

static void *send_cq_of(struct ibv_qp *qp)
{
    return qp->send_cq;
}

static void *receive_cq_of(struct ibv_qp *qp)
{
    return qp->recv_cq ? qp->recv_cq : card_first_xrc_cq();
}

static void *srq_of(struct ibv_qp *qp)
{
    return qp->srq ? qp->srq : card_first_xrc_srq();
}

TEST(any_failed_send_cq_is_replaced)
{
    expect_replacement(fail_cq, send_cq_of);
}

TEST(any_failed_receive_cq_is_replaced)
{
    expect_replacement(fail_cq, receive_cq_of);
}

TEST(any_failed_srq_is_replaced)
{
    expect_replacement(fail_srq, srq_of);
}

TEST(rc_default_queues_can_fail_again_and_again)
{
    struct link link = connect_with(NULL);
    for (unsigned count = 1; count <= 4; count++) {
        struct ibv_qp *qp = card_qp(IBV_QPT_RC, count % 2);
        void *object = count > 2 ? srq_of(qp) : receive_cq_of(qp);
        (count > 2 ? fail_srq : fail_cq)(object);
        expect_recovery(&link.pair, count);
        while (card_qp_count(IBV_QPT_RC) > 2)
            poll_both(&link.pair);
        await_destroyed(&link.pair, object);
    }
    close_both(&link.pair);
}

TEST(xrc_a_failed_queue_pair_of_either_direction_is_replaced)
{
    struct link link = connect_with(NULL), sharer = connect_again(link.pair);
    card_fail_qp(link.client_qp, IBV_EVENT_QP_FATAL);
    expect_recovery(&link.pair, 1);
    expect_recovery(&sharer.pair, 1);
    close_both(&link.pair);

    link = connect_with(NULL);
    card_fail_qp(card_qp(IBV_QPT_XRC_RECV, 0), IBV_EVENT_QP_FATAL);
    expect_recovery(&link.pair, 1);
    close_both(&link.pair);
}

static void *await_message(void *ep)
{
    recv_tagged(ep, 20, 1);
    return NULL;
}

TEST(rc_a_sleeping_receiver_is_woken_to_recover)
{
    struct link link = connect_with(VB_OPTIONS(.spin_us = 1));
    vb_event event;
    pthread_t receiver = thread_start(await_message, link.pair.server.ep);
    sleep_ms(LINGER_MS);
    card_fail_cq(link.server_qp->recv_cq);
    while (!info_of(link.pair.client.ep)->recoveries)
        CHECK_EQ(vb_poll(link.pair.client.ctx, &event, 1, 1), 0);
    send_tagged(link.pair.client.ep, 20, 1);
    OK(vb_flush(link.pair.client.ep, NULL));
    thread_join(receiver);
    close_both(&link.pair);
}

TEST(rc_a_confirmed_message_that_went_with_the_cq_ends_only_its_endpoint)
{
    struct link link = connect_with(NULL), other = connect_again(link.pair);
    struct pair *pair = &link.pair;
    struct ibv_cq *cq = link.server_qp->recv_cq;
    card_silence_cq(cq); /* or the server's progress thread could take the message */
    send_tagged(pair->client.ep, 20, 1);
    OK(vb_flush(pair->client.ep, NULL));
    card_fail_cq(cq);
    for (vb_event event; !vb_ep_error(pair->client.ep) || !vb_ep_error(pair->server.ep);) {
        OK(vb_poll(pair->client.ctx, &event, 1, 0));
        OK(vb_poll(pair->server.ctx, &event, 1, 1));
    }
    CHECK_CONTAINS(vb_ep_error(pair->client.ep), "data that the card had confirmed");
    FAILS(vb_recv(pair->server.ep, NULL, 0, NULL, NULL), VB_EPEER);
    vb_ep_close(pair->client.ep, NULL);
    vb_ep_close(pair->server.ep, NULL);
    expect_recovery(&other.pair, 1);
    close_both(pair);
}

TEST(rc_a_failed_control_channel_is_repaired)
{
    struct link link = connect_with(NULL);
    struct ibv_qp *control = card_qp(IBV_QPT_UD, 0);
    card_fail_qp(control, IBV_EVENT_QP_FATAL);
    struct link later = connect_again(link.pair);
    expect_traffic(&link.pair, 0);
    CHECK(!card_has_destroyed(control));

    card_fail_cq(control->recv_cq);
    expect_recovery(&link.pair, 1);
    expect_recovery(&later.pair, 1);
    close_both(&link.pair);
}

static void close_endpoints(struct pair *pair)
{
    OK(vb_ep_close(pair->client.ep, NULL));
    FAILS(vb_recv(pair->server.ep, NULL, 0, NULL, NULL), VB_ECLOSED);
    OK(vb_ep_close(pair->server.ep, NULL));
}

TEST(rc_a_queue_pair_lasts_until_its_last_wqe_is_reached)
{
    struct link link = connect_with(NULL);
    card_omits_last_wqe = true;
    int64_t closed_at = now_ms();
    close_endpoints(&link.pair);
    poll_for(&link.pair, LINGER_MS);
    if (now_ms() - closed_at < 2000) { /* when the library stops waiting */
        CHECK(!card_has_destroyed(link.client_qp) && !card_has_destroyed(link.server_qp));
        card_raise(link.client_qp->context,
                   (struct ibv_async_event){.element.qp = link.client_qp,
                                            .event_type = IBV_EVENT_QP_LAST_WQE_REACHED});
    }
    await_destroyed(&link.pair, link.client_qp);
    CHECK(!card_has_destroyed(link.server_qp) || now_ms() - closed_at >= 2000);
    close_both(&link.pair); /* This does not wait for the other. */
    CHECK(card_has_destroyed(link.server_qp));
}

TEST(slowly_a_card_that_never_reaches_the_last_wqe_still_frees_its_queue_pairs)
{
    card_omits_last_wqe = true;
    struct link link = connect_with(NULL);
    close_endpoints(&link.pair);
    await_destroyed(&link.pair, link.client_qp);
    await_destroyed(&link.pair, link.server_qp);
    link = connect_again(link.pair);
    expect_traffic(&link.pair, 0);
    close_both(&link.pair);
}
