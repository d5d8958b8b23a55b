/* A rail that keeps failing while the data path is held up. On node-a of two-cards.yaml. */
#include "choice.h"

#include "api/endpoint.h"
#include "connect/lifecycle.h"
#include "connect/wireup.h"

static void await_two_rails(struct end *end)
{
    for (const vb_rail *rails; !(rails = info_of(end->ep)->rails) || !rails->next;) {
        expect_echo(end->ep, 8, 1);
        expect_no_event(end);
    }
}

/* Break the further rail, if it is there. True once it has been told that it must wait. */
static bool break_further_rail(const struct end *end)
{
    struct vbi_session *session = end->ep->session;
    uint64_t name = 0;
    vbi_ctx_lock(end->ctx);
    VBI_EACH (wireup, &session->wireups, struct vbi_wireup, session_node) {
        if (wireup->was_connected && !wireup->is_main)
            name = wireup->name;
    }
    vbi_session_lose_rail(session, name);
    bool must_wait = session->notes && strstr(session->notes, "was held up");
    unsigned count = session->unadopted;
    vbi_ctx_unlock(end->ctx);
    CHECK_RANGE(count, must_wait ? VBI_UNADOPTED_RAILS_MAX : 0, VBI_UNADOPTED_RAILS_MAX);
    return must_wait;
}

static bool has_main_link(const struct end *end)
{
    vbi_ctx_lock(end->ctx);
    bool has_main = end->ep->session->main;
    vbi_ctx_unlock(end->ctx);
    return has_main;
}

TEST(a_rail_that_keeps_breaking_waits_for_the_data_path_and_leaves_room_for_recovery)
{
    struct peer *server = start_echo_server("node-b");
    struct end end = dial(server, NULL);
    struct vbi_session *session = end.ep->session;
    await_two_rails(&end);
    vbi_worker_acquire(&end.ctx->worker);
    while (!break_further_rail(&end))
        sleep_ms(1);

    vbi_ctx_lock(end.ctx);
    vbi_session_lose_rail(session, session->main->name);
    vbi_ctx_unlock(end.ctx);
    for (int64_t deadline = now_ms() + LATENESS_MS; !has_main_link(&end); sleep_ms(1))
        CHECK(now_ms() < deadline);
    vbi_worker_release(&end.ctx->worker);

    expect_echo(end.ep, 8, 2);
    await_two_rails(&end);
    OK(vb_close(end.ctx));
    peer_join(server);
}
