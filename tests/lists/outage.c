/* Lists that are stopped while no path works. These run on node-a, over RDMA. */
#include "layout.h"

#include <signal.h>

#define BYTES (8 * MIB) /* more than the bounce buffers take at once */

static struct peer *owner;
static struct end end;
static struct region local;
static uint8_t key[VB_KEY_MAX];

/* A message asks how many bytes at the start of the region are set. No others may be. */
ROLE(owner_that_counts)
{
    end = serve(NULL);
    struct region region = region_alloc(end.ctx, BYTES, VB_MEM_PUT | VB_MEM_GET);
    send_key(end.ep, region.mem);
    while (vb_recv(end.ep, NULL, 0, NULL, NULL) == 0) {
        const uint8_t *rest = memchr(region.bytes, 0, BYTES);
        CHECK(rest && !memchr(rest, 1, region.bytes + BYTES - rest));
        OK(vb_send(end.ep, &(uint64_t){rest - region.bytes}, sizeof(uint64_t), NULL));
    }
    OK(vb_close(end.ctx));
}

static void start(void)
{
    owner = peer_start_on("node-b", owner_that_counts);
    end = dial(owner, VB_OPTIONS(.timeout_ms = 10000));
    local = region_alloc(end.ctx, BYTES, 0);
    memset(local.bytes, 1, BYTES);
    recv_key(end.ep, key);
}

/* The owner is suspended meanwhile, so that the list is posted before this end hears of it. */
static void cut(void)
{
    peer_suspend(owner);
    fault("partition node-a node-b");
}

/* Gives what the owner counts. */
static uint64_t mend_and_finish(void)
{
    uint64_t written;
    fault("clear");
    peer_signal(owner, SIGCONT);
    OK(vb_send(end.ep, NULL, 0, NULL));
    OK(vb_recv(end.ep, &written, sizeof written, NULL, NULL));
    CHECK_EQ(info_of(end.ep)->bytes_sent, written);
    OK(vb_close(end.ctx));
    peer_join(owner);
    return written;
}

static void await_recovery(void)
{
    while (strcmp(info_of(end.ep)->state, "recovering") != 0)
        sleep_ms(1);
}

static void *interrupt_in_recovery(void *unused)
{
    await_recovery();
    OK(vb_interrupt(end.ctx));
    return unused;
}

enum stop {
    TIMEOUT,
    INTERRUPT,
    CANCEL,
    STOPS
};

/* Gives the bytes that the call or its event says are written. */
static uint64_t stop_list(__typeof__(vb_put_list) *move, const vb_piece *pieces, size_t count,
                          vb_mem *mem, enum stop stop)
{
    cut();
    if (stop == CANCEL) {
        OK(move(end.ep, pieces, count, key, VB_OP(.flags = VB_ASYNC, .mem = mem, .user = &end)));
        await_recovery();
        OK(vb_cancel(end.ep, &end));
        return AWAIT_STATUS(&end, VB_EV_DONE, VB_ECANCELED).len;
    }
    pthread_t thread = stop == INTERRUPT ? thread_start(interrupt_in_recovery, NULL) : 0;
    FAILS(
        move(end.ep, pieces, count, key, VB_OP(.mem = mem, .timeout_ms = stop == TIMEOUT ? 20 : 0)),
        stop == TIMEOUT ? VB_ETIMEDOUT : VB_EINTR);
    CHECK_CONTAINS(vb_error(), "the endpoint still works");
    const char *text = strstr(vb_error(), "The first ");
    uint64_t written = text ? strtoull(text + strlen("The first "), NULL, 10) : 0;
    if (stop == INTERRUPT)
        thread_join(thread);
    OK(vb_interrupt_clear(end.ctx));
    return written;
}

TEST(a_get_list_stops_during_an_outage_and_the_endpoint_survives)
{
    for (enum stop stop = TIMEOUT; stop < STOPS; stop++) {
        start();
        const vb_piece pieces[] = {{local.bytes, 0, BYTES - MIB}, {local.bytes, BYTES - 8, 8}};
        stop_list(vb_get_list, pieces, 2, stop == INTERRUPT ? NULL : local.mem, stop);
        OK(vb_mem_free(local.mem));
        CHECK_EQ(mend_and_finish(), 0);
    }
}

TEST(a_copied_put_list_stops_between_pieces_during_an_outage_and_says_where)
{
    static vb_piece pieces[BYTES / 1000];
    for (enum stop stop = TIMEOUT; stop < STOPS; stop++) {
        start();
        for (size_t i = 0; i < COUNT(pieces); i++)
            pieces[i] = (vb_piece){local.bytes, 1000 * i, 1000};
        uint64_t written = stop_list(vb_put_list, pieces, COUNT(pieces), NULL, stop);
        CHECK_EQ(written % 1000, 0);
        CHECK_EQ(mend_and_finish(), written);
    }
}

/* Its posted pieces may have landed or not, so they are sent again before it ends. */
TEST(a_put_list_in_place_that_is_cancelled_in_recovery_ends_after_that)
{
    static vb_piece pieces[BYTES / 1000];
    start();
    for (size_t i = 0; i < COUNT(pieces); i++)
        pieces[i] = (vb_piece){local.bytes, 1000 * i, 1000};
    cut();
    OK(vb_put_list(end.ep, pieces, COUNT(pieces), key,
                   VB_OP(.flags = VB_ASYNC, .mem = local.mem, .user = &end)));
    await_recovery();
    OK(vb_cancel(end.ep, &end));
    fault("clear");
    peer_signal(owner, SIGCONT);
    uint64_t written = AWAIT_STATUS(&end, VB_EV_DONE, VB_ECANCELED).len;
    CHECK_EQ(written % 1000, 0);
    CHECK_EQ(mend_and_finish(), written);
}

TEST(a_put_list_that_cannot_finish_its_piece_stops_within_it)
{
    start();
    uint64_t written = stop_list(vb_put_list, &(vb_piece){local.bytes, 0, BYTES}, 1, NULL, TIMEOUT);
    CHECK_RANGE(written, 0, BYTES - 1);
    CHECK_EQ(mend_and_finish(), written);
}

TEST(a_stopped_get_list_leaves_the_rest_of_a_long_piece)
{
    start();
    const vb_piece piece = {local.bytes, 0, BYTES};
    cut();
    OK(vb_get_list(end.ep, &piece, 1, key, VB_OP(.flags = VB_ASYNC, .user = &end)));
    OK(vb_cancel(end.ep, &end));
    fault("clear");
    peer_signal(owner, SIGCONT);
    AWAIT_STATUS(&end, VB_EV_DONE, VB_ECANCELED);
    CHECK_EQ(local.bytes[BYTES - 1], 1);
    mend_and_finish();
}
