/* What goes on while a program makes no call. */
#include "blocked.h"

#include <glob.h>
#include <poll.h>

static size_t large_bytes(void)
{
    return scaled(2 * MIB, 64 * MIB, 256 * MIB);
}

ROLE(sleeping_sender)
{
    struct end end = serve(NULL);
    void *bytes = filled(large_bytes(), 1);
    peer_barrier(parent);
    OK(vb_send(end.ep, bytes, large_bytes(), ASYNC));
    peer_barrier(parent);
    AWAIT(&end, VB_EV_DONE);
    OK(vb_close(end.ctx));
    free(bytes);
}

TEST(a_large_async_send_reaches_a_posted_receive_while_both_programs_sleep)
{
    struct peer *sender = peer_start(sleeping_sender);
    struct end end = dial(sender, NULL);
    void *bytes = allocate(large_bytes()), *expected = filled(large_bytes(), 1);
    OK(vb_recv(end.ep, bytes, large_bytes(), NULL, ASYNC));
    peer_barrier(sender);
    sleep_until_equal(bytes, expected, large_bytes());
    CHECK_EQ(AWAIT(&end, VB_EV_DONE).len, large_bytes());
    peer_barrier(sender);
    peer_join(sender);
    OK(vb_close(end.ctx));
    free(bytes);
    free(expected);
}

TEST(more_async_sends_than_there_are_credits_leave_while_the_sender_sleeps)
{
    enum {
        MESSAGES = 1000,
        BYTES = 2000
    };
    struct pair pair;
    pair_connect(&pair);
    void *bytes = filled(BYTES, 1);
    for (int i = 0; i < MESSAGES; i++)
        OK(vb_send(pair.client.ep, bytes, BYTES, VB_OP(.flags = VB_ASYNC | VB_QUIET)));
    for (int i = 0; i < MESSAGES; i++)
        recv_tagged(pair.server.ep, BYTES, 1);
    pair_close(&pair);
    free(bytes);
}

static void *receive_one(void *ep)
{
    recv_tagged(ep, 8, 1);
    return NULL;
}

TEST(memory_is_served_while_its_owner_sleeps_in_a_call_and_after_that_has_returned)
{
    struct pair pair;
    pair_connect(&pair);
    struct region region = region_alloc(pair.server.ctx, 64, VB_MEM_GET);
    pthread_t receiver = thread_start(receive_one, pair.server.ep);
    await_blocked(pair.server.ctx, 1);
    for (uint64_t round = 0; round < 4; round++) {
        uint8_t bytes[64];
        if (round == 2) {
            send_tagged(pair.client.ep, 8, 1);
            thread_join(receiver);
        }
        fill(region.bytes, sizeof bytes, round);
        sleep_ms(3);
        OK(vb_get(pair.client.ep, bytes, sizeof bytes, region.key, 0, NULL));
        verify(bytes, sizeof bytes, round);
    }
    pair_close(&pair);
}

TEST(the_descriptor_signals_what_the_progress_thread_has_finished)
{
    vb_event event;
    struct pair pair;
    pair_connect(&pair);
    void *bytes = allocate(MIB), *expected = filled(MIB, 1);
    struct pollfd watch = {.fd = OK(vb_fd(pair.server.ctx)), .events = POLLIN};
    OK(vb_recv(pair.server.ep, bytes, MIB, NULL, ASYNC));
    CHECK_EQ(vb_poll(pair.server.ctx, &event, 1, VB_ARM), 0);
    send_tagged(pair.client.ep, MIB, 1);
    sleep_until_equal(bytes, expected, MIB);
    do
        CHECK_EQ(poll(&watch, 1, -1), 1);
    while (!OK(vb_poll(pair.server.ctx, &event, 1, VB_ARM)));
    CHECK_EQ(event.len, MIB);
    pair_close(&pair);
    free(bytes);
    free(expected);
}

static long sleeps_of_progress_threads(void)
{
    glob_t found;
    long sleeps = 0;
    CHECK_EQ(glob("/proc/self/task/*/status", 0, NULL, &found), 0);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        FILE *status = fopen(found.gl_pathv[i], "r");
        bool is_ours = false;
        for (char line[128]; status && fgets(line, sizeof line, status);) {
            is_ours |= !strcmp(line, "Name:\tverbena-work\n");
            if (is_ours && strstr(line, "voluntary_ctxt_switches") == line)
                sleeps += strtol(strchr(line, ':') + 1, NULL, 10);
        }
        if (status)
            fclose(status);
    }
    globfree(&found);
    return sleeps;
}

/* A thread that looked at intervals would never let such a span pass, and the test time out. */
TEST(an_idle_program_with_a_receive_posted_stops_waking)
{
    enum {
        SPAN_MS = 250
    };
    char byte;
    struct pair pair;
    pair_connect(&pair);
    OK(vb_recv(pair.server.ep, &byte, 1, NULL, ASYNC));
    long before;
    do {
        before = sleeps_of_progress_threads();
        sleep_ms(SPAN_MS);
    } while (!before || sleeps_of_progress_threads() != before);
    send_tagged(pair.client.ep, 1, 1);
    AWAIT(&pair.server, VB_EV_DONE);
    pair_close(&pair);
}
