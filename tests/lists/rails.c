/* Lists and small operations on two rails, and when one fails. These run on node-a. */
#include "layout.h"

#include <signal.h>
#include <stdatomic.h>

#define BYTES MIB
#define PAGE (4 * KIB)

static struct peer *owner;
static struct end end;
static struct region local;
static uint8_t key[VB_KEY_MAX];

/* Each message or notification asks for the region, which is then cleared. */
ROLE(owner_that_reports_and_clears)
{
    end = serve(NULL);
    struct region region = region_alloc(end.ctx, BYTES, VB_MEM_PUT | VB_MEM_GET);
    uint8_t *copy = allocate(BYTES);
    send_key(end.ep, region.mem);
    for (vb_event event; OK(vb_poll(end.ctx, &event, 1, VB_FOREVER)) && !event.status;) {
        memcpy(copy, region.bytes, BYTES);
        memset(region.bytes, 0, BYTES);
        OK(vb_send(end.ep, copy, BYTES, NULL));
    }
    free(copy);
    OK(vb_close(end.ctx));
}

static void await_two_rails(void)
{
    while (!info_of(end.ep)->rails || !info_of(end.ep)->rails->next)
        CHECK_EQ(vb_poll(end.ctx, &(vb_event){0}, 1, 1), 0);
}

static void start(void)
{
    owner = peer_start_on("node-b", owner_that_reports_and_clears);
    end = dial(owner, NULL);
    local = region_alloc(end.ctx, BYTES, 0);
    recv_key(end.ep, key);
    await_two_rails();
}

static void finish(void)
{
    OK(vb_close(end.ctx));
    peer_join(owner);
}

static void expect_report(const struct layout *layout)
{
    uint8_t *seen = allocate(BYTES);
    OK(vb_recv(end.ep, seen, BYTES, NULL, NULL));
    expect_equal(layout, seen);
    free(seen);
}

static uint64_t bytes_aside(void)
{
    return info_of(end.ep)->rails->next->bytes;
}

static void expect_share(uint64_t *before)
{
    CHECK_RANGE(bytes_aside() - *before, BYTES / 8, BYTES - BYTES / 8);
    *before = bytes_aside();
}

TEST(a_list_uses_both_rails_and_is_whole_before_its_notification)
{
    start();
    uint64_t before = bytes_aside(), received = info_of(end.ep)->bytes_received;
    for (unsigned round = 0; round < 2; round++) {
        struct layout layout = shuffled(local.bytes, BYTES, 1, 2 * PAGE);
        vb_mem *mem = round ? local.mem : NULL;
        fill(local.bytes, BYTES, round);
        OK(vb_put_list(end.ep, layout.pieces, layout.count, key, VB_OP(.mem = mem)));
        expect_share(&before);
        memset(local.bytes, 0, BYTES);
        OK(vb_get_list(end.ep, layout.pieces, layout.count, key, VB_OP(.mem = mem)));
        verify(local.bytes, BYTES, round);
        /* On cards with small regions, the library has also read tables of keys. */
        CHECK_EQ(info_of(end.ep)->bytes_received - received, (2 * round + 1) * BYTES);
        expect_share(&before);
        fill(local.bytes, BYTES, round + 2);
        OK(vb_put_list(end.ep, layout.pieces, layout.count, key,
                       VB_OP(.flags = VB_NOTIFY, .mem = mem)));
        expect_report(&layout);
        before = bytes_aside();
        free(layout.pieces);
    }
    finish();
}

TEST(many_small_puts_and_gets_use_both_rails_and_keep_their_order)
{
    start();
    struct layout layout = shuffled(local.bytes, BYTES, PAGE, PAGE);
    const vb_piece *pieces_end = layout.pieces + layout.count;
    for (unsigned round = 0; round < 2; round++) {
        const vb_op *op =
            VB_OP(.flags = VB_ASYNC | VB_QUIET | VB_MORE, .mem = round ? local.mem : NULL);
        uint64_t before = bytes_aside();
        fill(local.bytes, BYTES, round);
        for (const vb_piece *piece = layout.pieces; piece < pieces_end; piece++)
            OK(vb_put(end.ep, piece->local, piece->len, key, piece->offset, op));
        OK(vb_flush(end.ep, NULL));
        expect_share(&before);
        memset(local.bytes, 0, BYTES);
        for (const vb_piece *piece = layout.pieces; piece < pieces_end; piece++)
            OK(vb_get(end.ep, piece->local, piece->len, key, piece->offset, op));
        OK(vb_flush(end.ep, NULL));
        verify(local.bytes, BYTES, round);
        expect_share(&before);
        fill(local.bytes, BYTES, round + 2);
        for (const vb_piece *piece = layout.pieces; piece < pieces_end; piece++)
            OK(vb_put(end.ep, piece->local, piece->len, key, piece->offset, op));
        send_tagged(end.ep, 0, 0);
        expect_report(&layout);
    }
    free(layout.pieces);
    finish();
}

TEST(puts_between_messages_stay_on_the_rail_of_the_messages)
{
    start();
    const vb_op *op = VB_OP(.flags = VB_ASYNC | VB_QUIET, .mem = local.mem);
    const struct layout layout = {&(vb_piece){local.bytes, 0, 128 * KIB}, 1, 128 * KIB};
    uint64_t before = bytes_aside();
    fill(local.bytes, layout.bytes, 1);
    for (int i = 0; i < 3; i++) {
        OK(vb_put(end.ep, local.bytes, layout.bytes, key, 0, op));
        OK(vb_send(end.ep, "", 0, VB_OP(.flags = VB_ASYNC | VB_QUIET)));
    }
    CHECK_EQ(bytes_aside(), before);
    for (int i = 0; i < 3; i++)
        expect_report(&(struct layout){layout.pieces, i == 0, 0});
    finish();
}

/* The owner is suspended meanwhile, or it would report its port down before anything is posted. */
static void fail_rail(bool is_main)
{
    const vb_rail *rail = is_main ? info_of(end.ep)->rails : info_of(end.ep)->rails->next;
    peer_suspend(owner);
    fault("port-down node-b/%s:%u", rail->device, rail->port);
}

TEST(lists_finish_on_the_rail_that_is_left)
{
    for (unsigned round = 0; round < 4; round++) {
        start();
        struct layout layout = shuffled(local.bytes, BYTES, 1, 800);
        const vb_op *op = VB_OP(.flags = VB_ASYNC, .mem = round < 3 ? local.mem : NULL);
        bool is_get = round >= 2;
        fill(local.bytes, BYTES, round);
        if (is_get) {
            OK(vb_put_list(end.ep, layout.pieces, layout.count, key, NULL));
            OK(vb_flush(end.ep, NULL));
            memset(local.bytes, 0, BYTES);
        }
        fail_rail(round & 1);
        OK((is_get ? vb_get_list : vb_put_list)(end.ep, layout.pieces, layout.count, key, op));
        peer_signal(owner, SIGCONT);
        AWAIT(&end, VB_EV_DONE);
        verify(local.bytes, BYTES, round);
        send_tagged(end.ep, 0, 0);
        expect_report(&layout);
        CHECK(info_of(end.ep)->recoveries > 0);
        free(layout.pieces);
        finish();
        fault("clear");
    }
}

TEST(a_list_that_the_peer_has_been_told_of_is_not_repeated)
{
    start();
    struct layout layout = shuffled(local.bytes, BYTES / 4, PAGE, PAGE);
    fill(local.bytes, BYTES, 1);
    OK(vb_put_list(end.ep, layout.pieces, layout.count, key,
                   VB_OP(.flags = VB_ASYNC | VB_QUIET | VB_NOTIFY, .mem = local.mem)));
    expect_report(&layout);
    const vb_rail *rail = info_of(end.ep)->rails;
    fault("port-down node-a/%s:%u", rail->device, rail->port);
    send_tagged(end.ep, 0, 0);
    memset(local.bytes, 0, BYTES);
    expect_report(&layout);
    CHECK(info_of(end.ep)->recoveries > 0);
    free(layout.pieces);
    finish();
    fault("clear");
}

static atomic_bool has_failed_port;

static void *fail_port_soon(void *command)
{
    fault("%s", (const char *)command);
    has_failed_port = true;
    return NULL;
}

/* The owner clears its region after each notification, so a put that is repeated too late shows. */
TEST(lists_stay_whole_when_a_port_fails_at_any_moment)
{
    start();
    struct layout halves[] = {shuffled(local.bytes, BYTES / 2, 1, 600),
                              shuffled(local.bytes + BYTES / 2, BYTES / 2, 1, 40 * KIB)};
    uint8_t *seen = allocate(BYTES);
    uint64_t tag = 1;
    for (unsigned flap = 0; flap < 6; flap++) {
        char command[80];
        const vb_rail *rail = info_of(end.ep)->rails;
        rail = flap & 1 ? rail->next : rail;
        snprintf(command, sizeof command, "port-down node-a/%s:%u", rail->device, rail->port);
        has_failed_port = false;
        pthread_t thread = thread_start(fail_port_soon, command);
        for (int after = 0; after < 2; after += has_failed_port, tag++) {
            const struct layout *layout = &halves[tag & 1];
            uint8_t *bytes = local.bytes + (tag & 1) * BYTES / 2;
            const vb_op *op = VB_OP(.mem = tag & 2 ? local.mem : NULL);
            fill(bytes, layout->bytes, tag);
            OK(vb_put_list(end.ep, layout->pieces, layout->count, key, op));
            memset(bytes, 0, layout->bytes);
            OK(vb_get_list(end.ep, layout->pieces, layout->count, key, op));
            verify(bytes, layout->bytes, tag);
            OK(vb_put_list(end.ep, layout->pieces, layout->count, key,
                           VB_OP(.flags = VB_NOTIFY, .mem = op->mem)));
            expect_report(layout);
            send_tagged(end.ep, 0, 0);
            OK(vb_recv(end.ep, seen, BYTES, NULL, NULL));
            CHECK(!seen[0] && !memcmp(seen, seen + 1, BYTES - 1));
        }
        thread_join(thread);
        fault("clear");
        while (!info_of(end.ep)->rails || !info_of(end.ep)->rails->next) {
            send_tagged(end.ep, 0, 0); /* Traffic keeps the search for rails going. */
            OK(vb_recv(end.ep, seen, BYTES, NULL, NULL));
        }
    }
    free(halves[0].pieces);
    free(halves[1].pieces);
    free(seen);
    finish();
}
