/* What a rendezvous exposes to a peer that keeps its rkey, or guesses the region's. */
#include "support/support.h"

#include "api/endpoint.h"
#include "protocol/progress.h"
#include "protocol/rendezvous.h"

enum {
    AT_RIGHTS = 1,
    MESSAGE = 512 * 1024, /* enough for a registration of its own */
    MARGIN = 64
};

static struct pair pair;
static struct region sent, received;

/* The message lies in the middle of its region. */
static void start_send(size_t len)
{
    pair_connect(&pair);
    sent = region_alloc(pair.server.ctx, len + 2 * MARGIN, 0);
    received = region_alloc(pair.client.ctx, len + 2 * MARGIN, 0);
    fill(sent.bytes + MARGIN, len, 1);
    OK(vb_send(pair.server.ep, sent.bytes + MARGIN, len,
               VB_OP(.flags = VB_ASYNC, .mem = sent.mem)));
    CHECK_EQ(AWAIT(&pair.client, VB_EV_LARGE).len, len);
    OK(vb_ep_pause(pair.client.ep, 1)); /* or a blocked call would take the message in */
}

static struct vbi_remote offered(void)
{
    vbi_worker_acquire(&pair.client.ctx->worker);
    const struct vbi_list *queue = &pair.client.ep->conn.streams[VBI_USER_STREAM].unexpected;
    struct vbi_remote remote = ((struct vbi_rts *)VBI_FIRST(queue, struct vbi_msg, node))->remote;
    vbi_worker_release(&pair.client.ctx->worker);
    return remote;
}

static uint32_t offered_rkey(void)
{
    CHECK_EQ(offered().key_count, 1);
    return offered().by_link[0].rkey;
}

static void finish_send(size_t len)
{
    OK(vb_recv(pair.client.ep, received.bytes + MARGIN, len, NULL,
               VB_OP(.flags = VB_ASYNC, .mem = received.mem)));
    AWAIT(&pair.client, VB_EV_DONE);
    AWAIT(&pair.server, VB_EV_DONE);
    verify(received.bytes + MARGIN, len, 1);
}

/* Read or write 8 bytes of @region by @rkey, bypassing the library's checks. */
static int access_by_rkey(vb_ep *ep, uint32_t right, const struct region *region, uint32_t rkey,
                          size_t offset)
{
    uint8_t key[VB_KEY_MAX];
    uint64_t word = 0;
    memcpy(key, region->key, VBI_KEY_HEAD);
    key[AT_RIGHTS] = MEM_ALL >> 8;
    vbi_store32(key + VBI_KEY_HEAD, rkey);
    int rc = right == VB_MEM_GET ? vb_get(ep, &word, sizeof word, key, offset, NULL)
                                 : vb_put(ep, &word, sizeof word, key, offset, NULL);
    return rc ? rc : vb_flush(ep, NULL);
}

static void close_both(void)
{
    vb_ep_close(pair.server.ep, VB_OP(.flags = VB_ABORT));
    vb_close(pair.client.ctx);
    vb_close(pair.server.ctx);
}

static void expect_closed(uint32_t right, uint32_t rkey, size_t offset)
{
    FAILS(access_by_rkey(pair.client.ep, right, &sent, rkey, offset), VB_EACCESS);
    close_both();
}

TEST(a_rendezvous_exposes_its_own_bytes_and_none_beside_them)
{
    for (int is_after = 0; is_after < 2; is_after++) {
        start_send(MESSAGE);
        uint32_t rkey = offered_rkey();
        OK(access_by_rkey(pair.client.ep, VB_MEM_GET, &sent, rkey, MARGIN));
        expect_closed(VB_MEM_GET, rkey, is_after ? MARGIN + MESSAGE : MARGIN - 8);
    }
}

TEST(a_rendezvous_exposes_nothing_to_writing)
{
    start_send(MESSAGE);
    expect_closed(VB_MEM_PUT, offered_rkey(), MARGIN);
}

TEST(its_key_ends_with_the_send)
{
    start_send(MESSAGE);
    uint32_t rkey = offered_rkey();
    finish_send(MESSAGE);
    expect_closed(VB_MEM_GET, rkey, MARGIN);
}

TEST(the_senders_region_stays_closed_to_its_true_rkey)
{
    start_send(MESSAGE);
    finish_send(MESSAGE);
    expect_closed(VB_MEM_GET, sent.mem->region.on[0].rkey, MARGIN);
}

TEST(the_receivers_region_stays_closed_to_its_true_rkey)
{
    start_send(MESSAGE);
    finish_send(MESSAGE);
    FAILS(access_by_rkey(pair.server.ep, VB_MEM_PUT, &received, received.mem->region.on[0].rkey,
                         MARGIN),
          VB_EACCESS);
    close_both();
}

/* The sender's buffer is not registered, so the receiver offers its own. Gives that key. */
static uint32_t start_receive(void)
{
    static uint8_t plain[MESSAGE];
    pair_connect(&pair);
    received = region_alloc(pair.client.ctx, MESSAGE + 2 * MARGIN, 0);
    OK(vb_recv(pair.client.ep, received.bytes + MARGIN, MESSAGE, NULL,
               VB_OP(.flags = VB_ASYNC, .mem = received.mem)));
    struct vbi_op send;
    vbi_op_init(&send, VBI_OP_SEND);
    send.span.base = plain;
    send.len = MESSAGE;
    struct vbi_worker *worker = &pair.server.ctx->worker;
    vbi_worker_acquire(worker);
    vbi_conn_submit(&pair.server.ep->conn, &send);
    while (send.state != VBI_OP_DONE) {
        OK(vb_poll(pair.client.ctx, NULL, 0, 0));
        vbi_progress(worker);
    }
    vbi_worker_release(worker);
    CHECK(send.status == 0 && send.remote.key_count == 1);
    return send.remote.by_link[0].rkey;
}

TEST(the_key_of_a_receive_ends_with_it)
{
    uint32_t rkey = start_receive();
    AWAIT(&pair.client, VB_EV_DONE);
    FAILS(access_by_rkey(pair.server.ep, VB_MEM_PUT, &received, rkey, MARGIN), VB_EACCESS);
    close_both();
}

static bool uses_windows(void)
{
    vbi_worker_acquire(&pair.server.ctx->worker);
    bool has_windows = pair.server.ep->conn.rails[0]->link->has_windows;
    vbi_worker_release(&pair.server.ctx->worker);
    return has_windows;
}

TEST(a_window_serves_only_its_peer_and_a_short_message_without_one_is_copied)
{
    vb_ep *stranger, *accepted;
    start_send(LARGE_BYTES);
    CHECK_EQ(offered().key_count, uses_windows());
    if (uses_windows()) {
        uint32_t rkey = offered_rkey();
        OK(vb_connect(pair.client.ctx, pair.target, NULL, &stranger));
        OK(vb_accept(pair.server.listener, NULL, &accepted));
        FAILS(access_by_rkey(stranger, VB_MEM_GET, &sent, rkey, MARGIN), VB_EACCESS);
        vb_ep_close(stranger, NULL);
        vb_ep_close(accepted, VB_OP(.flags = VB_ABORT));
    }
    finish_send(LARGE_BYTES);
    close_both();
}
