/* What piles up while a data path is held up, over the transport that VERBENA_TRANSPORTS names. */
#include "choice.h"

#include "api/endpoint.h"
#include "connect/lifecycle.h"
#include "connect/wireup.h"

static unsigned unadopted(const struct end *end)
{
    vbi_ctx_lock(end->ctx);
    unsigned count = end->ep->session->unadopted;
    vbi_ctx_unlock(end->ctx);
    return count;
}

static unsigned unadopted_max(void)
{
    return strcmp(tested_transport(), "rdma") ? VBI_UNADOPTED_MAX : VBI_UNADOPTED_RDMA_MAX;
}

static bool is_established(const struct end *end)
{
    vbi_worker_acquire(&end->ctx->worker);
    bool answer = end->ep->conn.state == VBI_ESTABLISHED;
    vbi_worker_release(&end->ctx->worker);
    return answer;
}

static void poll_briefly(const struct end *end)
{
    CHECK_EQ(vb_poll(end->ctx, &(vb_event){0}, 1, 1), 0);
}

/* Break the dialler's link, if it has one. True once it has been told that it must wait. */
static bool break_link(const struct end *dialler)
{
    struct vbi_session *session = dialler->ep->session;
    vbi_ctx_lock(dialler->ctx);
    if (session->main)
        vbi_session_lose_rail(session, session->main->name);
    bool must_wait = session->notes && strstr(session->notes, "was held up");
    vbi_ctx_unlock(dialler->ctx);
    return must_wait;
}

static void break_links_of(struct pair *pair, struct end *idle)
{
    pair_connect(pair);
    expect_working(pair);
    vbi_worker_acquire(&idle->ctx->worker);
    while (!break_link(&pair->client)) {
        poll_briefly(idle->other);
        CHECK_RANGE(unadopted(idle), 0, unadopted_max());
    }
    CHECK_EQ(unadopted(idle), unadopted_max());
    vbi_worker_release(&idle->ctx->worker);
    do {
        poll_briefly(idle);
        poll_briefly(idle->other);
    } while (!is_established(&pair->client) || !is_established(&pair->server));
    expect_working(pair);
    pair_close(pair);
}

TEST(a_connection_that_keeps_breaking_waits_for_either_end_and_then_recovers)
{
    struct pair pair;
    break_links_of(&pair, &pair.server);
    break_links_of(&pair, &pair.client);
}

TEST(a_failed_handshake_keeps_no_descriptor)
{
    struct pair pair;
    vb_ep *ep;
    pair_listen(&pair, (struct pair_options){.listen = VB_EP_OPTIONS(.flags = VB_ASK)});
    int before = 0;
    for (int i = 0; i < 10; i++) {
        CHECK(vb_connect(pair.client.ctx, pair.target, VB_EP_OPTIONS(.timeout_ms = 20), &ep) < 0);
        before = i ? before : descriptor_count();
    }
    for (int64_t deadline = now_ms() + LATENESS_MS; descriptor_count() > before + 4; sleep_ms(1))
        CHECK(now_ms() < deadline);
    pair_close(&pair);
}
