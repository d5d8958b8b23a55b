/* What vb_put_list() and vb_get_list() promise on every transport. */
#include "layout.h"

#include <signal.h>
#include <sys/mman.h>

static struct pair pair;
static struct region local, remote;

static vb_ep *prepare(size_t bytes)
{
    pair_connect(&pair);
    local = region_alloc(pair.client.ctx, bytes, 0);
    remote = region_alloc(pair.server.ctx, bytes, MEM_ALL);
    return pair.client.ep;
}

static void conclude(int rc, uint32_t flags)
{
    OK(rc);
    if (flags & VB_ASYNC)
        CHECK(AWAIT(&pair.client, VB_EV_DONE).user == &pair);
}

TEST(scattered_pieces_go_out_and_come_back_in_every_form)
{
    static const size_t shapes[][3] = {
        {100, 1, 30}, {40 * KIB, 1, 60}, {300 * KIB, 1, 9000}, {1500 * KIB, 100 * KIB, 1200 * KIB}};
    vb_ep *ep = prepare(1500 * KIB);
    for (unsigned round = 0; round < 4 * COUNT(shapes); round++) {
        const size_t *shape = shapes[round / 4];
        struct layout layout = shuffled(local.bytes, shape[0], shape[1], shape[2]);
        const vb_op *op = VB_OP(.flags = round & 1 ? VB_ASYNC : 0, .user = &pair,
                                .mem = round & 2 ? local.mem : NULL);
        fill(local.bytes, layout.bytes, round);
        conclude(vb_put_list(ep, layout.pieces, layout.count, remote.key, op), op->flags);
        OK(vb_flush(ep, NULL));
        expect_equal(&layout, remote.bytes);
        memset(local.bytes, 0, layout.bytes);
        conclude(vb_get_list(ep, layout.pieces, layout.count, remote.key, op), op->flags);
        verify(local.bytes, layout.bytes, round);
        free(layout.pieces);
    }
    expect_no_event(&pair.client);
    pair_close(&pair);
}

TEST(a_notification_a_message_and_a_get_each_follow_the_whole_list)
{
    vb_ep *ep = prepare(64 * KIB);
    struct layout layout = shuffled(local.bytes, 64 * KIB, 1, 40);
    const vb_piece *last = &layout.pieces[layout.count - 1];
    for (unsigned round = 0; round < 6; round++) {
        uint8_t back[40];
        fill(local.bytes, layout.bytes, round);
        OK(vb_put_list(ep, layout.pieces, layout.count, remote.key,
                       VB_OP(.flags = VB_ASYNC | VB_QUIET | (round < 2 ? VB_NOTIFY : 0),
                             .value = 77, .mem = round & 1 ? local.mem : NULL)));
        if (round < 2) {
            CHECK_EQ(AWAIT(&pair.server, VB_EV_NOTIFY).value, 77);
        } else if (round < 4) {
            send_tagged(ep, 8, round);
            recv_tagged(pair.server.ep, 8, round);
        } else {
            OK(vb_get(ep, back, last->len, remote.key, last->offset, NULL));
            CHECK_MEM(back, last->local, last->len);
        }
        expect_equal(&layout, remote.bytes);
        OK(vb_flush(ep, NULL));
    }
    expect_no_event(&pair.server);
    free(layout.pieces);
    pair_close(&pair);
}

TEST(an_empty_list_succeeds_and_still_notifies)
{
    vb_ep *ep = prepare(KIB);
    const vb_piece empty[] = {{NULL, 0, 0}, {local.bytes, KIB, 0}};
    OK(vb_get_list(ep, NULL, 0, remote.key, NULL));
    conclude(vb_get_list(ep, empty, 2, remote.key, VB_OP(.flags = VB_ASYNC, .user = &pair)),
             VB_ASYNC);
    for (size_t count = 0; count <= 2; count += 2) {
        OK(vb_put_list(ep, empty, count, remote.key, VB_OP(.flags = VB_NOTIFY, .value = count)));
        CHECK_EQ(AWAIT(&pair.server, VB_EV_NOTIFY).value, count);
    }
    pair_close(&pair);
}

TEST(a_wrong_piece_is_named_and_nothing_moves)
{
    vb_ep *ep = prepare(KIB);
    static const uint8_t zeros[KIB];
    const struct {
        vb_piece piece;
        bool names_region;
        int code;
    } wrong[] = {
        {{local.bytes, KIB - 7, 8}, false, VB_ERANGE},
        {{local.bytes, KIB + 1, 0}, false, VB_ERANGE},
        {{local.bytes, UINT64_MAX - 3, 8}, false, VB_ERANGE},
        {{local.bytes, 8, UINT64_MAX - 3}, false, VB_ERANGE},
        {{NULL, 0, 8}, false, VB_EINVAL},
        {{NULL, 0, 8}, true, VB_EINVAL},
        {{(void *)(UINTPTR_MAX - 3), 0, 8}, false, VB_EINVAL},
        {{local.bytes + KIB - 7, 0, 8}, true, VB_ERANGE},
        {{(void *)((uintptr_t)local.bytes - 1), 0, 8}, true, VB_ERANGE},
    };
    fill(local.bytes, KIB, 1);
    for (size_t i = 0; i < 2 * COUNT(wrong); i++) {
        const vb_piece pieces[] = {{local.bytes, 0, 8}, {NULL, 0, 0}, wrong[i / 2].piece};
        const vb_op *op = VB_OP(.flags = i & 1 ? VB_ASYNC : 0,
                                .mem = wrong[i / 2].names_region ? local.mem : NULL);
        FAILS(vb_put_list(ep, pieces, 3, remote.key, op), wrong[i / 2].code);
        CHECK_CONTAINS(vb_error(), "piece 2 ");
        FAILS(vb_get_list(ep, pieces, 3, remote.key, op), wrong[i / 2].code);
    }
    OK(vb_flush(ep, NULL));
    CHECK_MEM(remote.bytes, zeros, KIB);
    verify(local.bytes, KIB, 1);
    expect_working(&pair);
    pair_close(&pair);
}

TEST(wrong_arguments_are_refused)
{
    vb_ep *ep = prepare(KIB);
    const vb_piece piece = {local.bytes, 0, 8};
    struct region for_gets = region_alloc(pair.server.ctx, KIB, VB_MEM_GET);
    struct region own = region_alloc(pair.client.ctx, KIB, MEM_ALL);
    FAILS(vb_put_list(NULL, &piece, 1, remote.key, NULL), VB_EINVAL);
    FAILS(vb_put_list(ep, NULL, 1, remote.key, NULL), VB_EINVAL);
    FAILS(vb_put_list(ep, &piece, 1, NULL, NULL), VB_EINVAL);
    FAILS(vb_put_list(ep, &piece, VB_LIST_MAX + 1, remote.key, NULL), VB_ELIMIT);
    FAILS(vb_put_list(ep, &piece, 1, remote.key, VB_OP(.flags = VB_IOV)), VB_EINVAL);
    FAILS(vb_get_list(ep, &piece, 1, remote.key, VB_OP(.flags = VB_NOTIFY)), VB_EINVAL);
    FAILS(vb_put_list(ep, &piece, 1, remote.key, VB_OP(.mem = remote.mem)), VB_EINVAL);
    FAILS(vb_put_list(ep, &piece, 1, for_gets.key, NULL), VB_EACCESS);
    FAILS(vb_put_list(ep, &piece, 1, own.key, NULL), VB_EACCESS);
    FAILS(vb_get_list(ep, &piece, 1, own.key, ASYNC), VB_EACCESS);

    vb_mem *read_only;
    void *page = mmap(NULL, 4 * KIB, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    OK(vb_mem_register(pair.client.ctx, page, 4 * KIB, NULL, &read_only));
    FAILS(vb_get_list(ep, &(vb_piece){page, 0, 8}, 1, remote.key, VB_OP(.mem = read_only)),
          VB_EACCESS);
    expect_working(&pair);
    pair_close(&pair);
}

/* What is posted after this message waits until the server receives it. */
static void hold_back(vb_ep *ep)
{
    static uint8_t large[LARGE_BYTES];
    OK(vb_send(ep, large, sizeof large, VB_OP(.flags = VB_ASYNC | VB_QUIET)));
    OK(vb_flush(ep, VB_OP(.flags = VB_ASYNC | VB_QUIET)));
}

static void let_through(void)
{
    static uint8_t large[LARGE_BYTES];
    OK(vb_recv(pair.server.ep, large, sizeof large, NULL, VB_OP(.flags = VB_ASYNC | VB_QUIET)));
}

TEST(an_open_list_holds_its_buffers_but_not_its_array)
{
    vb_ep *ep = prepare(KIB);
    struct region other = region_alloc(pair.client.ctx, KIB, 0);
    vb_piece pieces[] = {{local.bytes, 0, 8}, {other.bytes, 8, 8}};
    fill(other.bytes, 8, 5);
    hold_back(ep);
    OK(vb_put_list(ep, pieces, 2, remote.key, ASYNC));
    memset(pieces, 0xff, sizeof pieces);
    FAILS(vb_mem_free(local.mem), VB_EBUSY);
    FAILS(vb_mem_free(other.mem), VB_EBUSY);
    let_through();
    AWAIT(&pair.client, VB_EV_DONE);
    OK(vb_mem_free(local.mem));
    OK(vb_mem_free(other.mem));
    OK(vb_flush(ep, NULL));
    verify(remote.bytes + 8, 8, 5);
    pair_close(&pair);
}

TEST(an_open_list_keeps_a_lent_message)
{
    vb_ep *ep = prepare(KIB);
    send_tagged(pair.server.ep, 600, 9);
    uint8_t *data = AWAIT(&pair.client, VB_EV_MESSAGE).data;
    OK(vb_ep_pause(pair.server.ep, 1)); /* A send that blocks would take the large message in. */
    hold_back(ep);
    static vb_piece pieces[5000]; /* so many that most are ruled out by their address alone */
    pieces[0] = (vb_piece){data + 300, 300, 300};
    pieces[1] = (vb_piece){data, 0, 300};
    for (size_t i = 2; i < COUNT(pieces); i++)
        pieces[i] = (vb_piece){local.bytes, 700, 1};
    OK(vb_put_list(ep, pieces, COUNT(pieces), remote.key, ASYNC));
    for (int i = 0; i < 600; i++) { /* These would use its buffer again. */
        send_tagged(pair.server.ep, 600, 10);
        AWAIT(&pair.client, VB_EV_MESSAGE);
    }
    let_through();
    AWAIT(&pair.client, VB_EV_DONE);
    OK(vb_flush(ep, NULL));
    verify(remote.bytes, 600, 9);
    pair_close(&pair);
}

/* Gives how many pieces are at the peer, after checking that they are the first, and whole. */
static size_t count_written(const struct layout *layout)
{
    size_t count = 0;
    const vb_piece *piece = layout->pieces;
    for (; count < layout->count && !memcmp(remote.bytes + piece->offset, piece->local, piece->len);
         piece++)
        count++;
    for (size_t at = count < layout->count ? piece->offset : layout->bytes; at < layout->bytes;
         at++)
        if (remote.bytes[at])
            FAIL("byte %zu is written, though piece %zu is not", at, count);
    return count;
}

TEST(a_cancelled_list_stops_between_pieces_and_does_not_notify)
{
    /* Over RDMA each of the long pieces takes several requests. */
    const size_t shapes[][3] = {{400 * KIB, 8, 80}, {3 * MIB, 70 * KIB, 90 * KIB}};
    uint8_t *bytes = filled(3 * MIB, 1);
    pair_connect(&pair);
    vb_ep *ep = pair.client.ep;
    remote = region_alloc(pair.server.ctx, 3 * MIB, MEM_ALL);
    for (size_t shape = 0; shape < (is_over_rdma() ? 2 : 1);) {
        struct layout layout =
            shuffled(bytes, shapes[shape][0], shapes[shape][1], shapes[shape][2]);
        vb_event event;
        uint8_t byte;
        uint64_t sent = info_of(ep)->bytes_sent;
        memset(remote.bytes, 0, layout.bytes);
        OK(vb_put_list(ep, layout.pieces, layout.count, remote.key,
                       VB_OP(.flags = VB_ASYNC | VB_MORE | VB_NOTIFY, .user = bytes)));
        OK(vb_cancel(ep, bytes));
        CHECK_EQ(vb_poll(pair.client.ctx, &event, 1, VB_FOREVER), 1);
        OK(vb_get(ep, &byte, 1, remote.key, 0, NULL)); /* It follows what was posted. */
        if (event.status == 0) { /* The list was quicker than this thread, so try again. */
            AWAIT(&pair.server, VB_EV_NOTIFY);
        } else {
            CHECK_EQ(event.status, VB_ECANCELED);
            size_t count = count_written(&layout);
            CHECK_RANGE(count, 1, layout.count);
            CHECK_EQ(event.len, layout.pieces[count - 1].offset + layout.pieces[count - 1].len);
            CHECK_EQ(info_of(ep)->bytes_sent - sent, event.len);
            shape++;
        }
        free(layout.pieces);
    }
    expect_working(&pair);
    expect_no_event(&pair.server);
    free(bytes);
    pair_close(&pair);
}

TEST(a_full_queue_refuses_a_list_before_its_pieces_are_read)
{
    vb_ep *ep = prepare(KIB);
    const vb_op *op = VB_OP(.flags = VB_ASYNC | VB_QUIET);
    void *unreadable = mmap(NULL, 4 * KIB, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    hold_back(ep);
    while (vb_put(ep, local.bytes, 8, remote.key, 0, op) == 0)
        continue;
    FAILS(vb_put_list(ep, unreadable, 10, remote.key, op), VB_EAGAIN);
    FAILS(vb_get_list(ep, unreadable, 10, remote.key, op), VB_EAGAIN);
    OK(vb_ep_close(ep, VB_OP(.flags = VB_ABORT)));
    vb_close(pair.client.ctx);
    vb_close(pair.server.ctx);
}

#define GATED_BYTES (5000 * sizeof(vb_piece))
static vb_piece *gated;
static int gate[2], entered[2];

static void wait_at_gate(int signal)
{
    char byte = (char)signal;
    if (write(entered[1], &byte, 1) == 1 && read(gate[0], &byte, 1) == 1)
        mprotect(gated, GATED_BYTES, PROT_READ); // NOLINT(bugprone-signal-handler,cert-sig30-c)
}

static void *put_gated(void *ep)
{
    FAILS(vb_put_list(ep, gated, GATED_BYTES / sizeof *gated, remote.key, VB_OP(.mem = local.mem)),
          VB_ECANCELED);
    return NULL;
}

/* A page fault holds the list's thread while it reads the array. */
TEST(other_threads_go_on_while_a_long_list_is_copied)
{
    vb_ep *ep = prepare(KIB);
    CHECK(!pipe(gate) && !pipe(entered));
    gated = mmap(NULL, GATED_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    signal(SIGSEGV, wait_at_gate);
    pthread_t thread = thread_start(put_gated, ep);
    CHECK_EQ(read(entered[0], &(char){0}, 1), 1);
    expect_working(&pair);
    FAILS(vb_mem_free(local.mem), VB_EBUSY);
    OK(vb_ep_close(ep, VB_OP(.flags = VB_ABORT)));
    CHECK_EQ(write(gate[1], "", 1), 1);
    thread_join(thread);
    OK(vb_mem_free(local.mem));
    vb_close(pair.client.ctx);
    vb_close(pair.server.ctx);
}

static void *interrupt_once_open(void *ep)
{
    while (info_of(ep)->open_operations < 3)
        sleep_ms(1);
    OK(vb_interrupt(pair.client.ctx));
    return NULL;
}

TEST(lists_that_wait_their_turn_time_out_or_are_interrupted_harmlessly)
{
    static const uint8_t zeros[KIB];
    vb_ep *ep = prepare(KIB);
    const vb_piece pieces[] = {{local.bytes, 0, 8}, {local.bytes + 100, 200, 8}};
    fill(local.bytes, KIB, 1);
    hold_back(ep);
    for (int round = 0; round < 4; round++) {
        bool is_get = round & 1, is_timed = round < 2;
        pthread_t thread = is_timed ? 0 : thread_start(interrupt_once_open, ep);
        FAILS((is_get ? vb_get_list : vb_put_list)(ep, pieces, 2, remote.key,
                                                   VB_OP(.timeout_ms = is_timed ? 2 : 0)),
              is_timed ? VB_ETIMEDOUT : VB_EINTR);
        CHECK_CONTAINS(vb_error(), is_get ? "did nothing" : "first 0 of the list's 16 bytes");
        if (!is_timed)
            thread_join(thread);
        OK(vb_interrupt_clear(pair.client.ctx));
    }
    let_through();
    OK(vb_flush(ep, NULL));
    verify(local.bytes, KIB, 1);
    CHECK_MEM(remote.bytes, zeros, KIB);
    expect_working(&pair);
    pair_close(&pair);
}

TEST(a_list_with_a_stale_key_fails_once_and_lets_go_of_its_region)
{
    uint8_t key[VB_KEY_MAX];
    vb_ep *ep = prepare(64 * KIB);
    struct layout layout = shuffled(local.bytes, 64 * KIB, 100, 200);
    send_key(pair.server.ep, remote.mem);
    recv_key(ep, key);
    OK(vb_mem_free(remote.mem));
    OK(vb_put_list(ep, layout.pieces, layout.count, key,
                   VB_OP(.flags = VB_ASYNC, .mem = local.mem)));
    vb_event event;
    while (!OK(vb_poll(pair.client.ctx, &event, 1, 1)))
        OK(vb_poll(pair.server.ctx, NULL, 0, 0));
    CHECK_EQ(event.kind, VB_EV_DONE);
    CHECK(event.status == VB_EACCESS || (event.status == VB_EPEER && !has_atomics()));
    OK(vb_mem_free(local.mem));
    free(layout.pieces);
    vb_close(pair.client.ctx);
    vb_close(pair.server.ctx);
}

/* Most pieces get a cheaper check, which relies on the longest so far. */
TEST(a_piece_late_in_a_list_may_reach_the_very_end_and_no_further)
{
    enum {
        BYTES = 4096,
        PIECES = 100,
        ODD = 77
    };
    vb_ep *ep = prepare(BYTES);
    vb_piece pieces[PIECES];
    const vb_op *op = VB_OP(.mem = local.mem);
    fill(local.bytes, BYTES, 1);
    for (size_t i = 0; i < PIECES; i++)
        pieces[i] = (vb_piece){local.bytes + 32 * i, 32 * i, 16};
    for (size_t len = 15; len <= 17; len++) {
        size_t last = BYTES - len;
        const vb_piece wrong[] = {{local.bytes + last + 1, last, len},
                                  {local.bytes + last, last + 1, len},
                                  {(void *)((uintptr_t)local.bytes - 1), last, len}};
        for (size_t i = 0; i < COUNT(wrong); i++) {
            pieces[ODD] = wrong[i];
            FAILS(vb_put_list(ep, pieces, PIECES, remote.key, op), VB_ERANGE);
            CHECK_CONTAINS(vb_error(), "piece 77 ");
        }
        pieces[ODD] = (vb_piece){local.bytes + last, last, len};
        OK(vb_put_list(ep, pieces, PIECES, remote.key, op));
        OK(vb_flush(ep, NULL));
        CHECK(memcmp(remote.bytes + last, local.bytes + last, len) == 0);
    }
    pair_close(&pair);
}
