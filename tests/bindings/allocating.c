/* VB_ALLOC: receives that need not know the length. */
#include "support/support.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#define ALLOC VB_OP(.flags = VB_ALLOC)
#define ASYNC_ALLOC VB_OP(.flags = VB_ALLOC | VB_ASYNC)

static const size_t lengths[] = {0, 1, LARGE_BYTES + 1, 8, 5001, MIB + 3, 0};
static struct pair pair;

static void check_and_free(void *message, size_t len, size_t index)
{
    CHECK(message);
    CHECK_EQ(len, lengths[index]);
    verify(message, len, index);
    free(message);
}

static void *send_all(void *op)
{
    for (size_t i = 0; i < COUNT(lengths); i++) {
        void *message = filled(lengths[i], i);
        OK(vb_send(pair.client.ep, message, lengths[i], op));
        free(message);
    }
    return NULL;
}

TEST(open_receives_take_messages_of_any_length_in_order)
{
    pair_connect(&pair);
    for (uint32_t tagged = 0; tagged <= VB_TAGGED; tagged += VB_TAGGED) {
        void *messages[COUNT(lengths)];
        size_t lens[COUNT(lengths)];
        for (size_t i = 0; i < COUNT(lengths); i++)
            OK(vb_recv(pair.server.ep, &messages[i], 0, NULL,
                       VB_OP(.flags = VB_ALLOC | VB_ASYNC | tagged, .user = &lens[i])));
        send_all((void *)VB_OP(.flags = tagged));
        for (size_t i = 0; i < COUNT(lengths); i++) {
            vb_event event = AWAIT(&pair.server, VB_EV_DONE);
            *(size_t *)event.user = event.len;
        }
        for (size_t i = 0; i < COUNT(lengths); i++)
            check_and_free(messages[i], lens[i], i);
    }
    pair_close(&pair);
}

TEST(blocking_receives_do_too)
{
    pair_connect(&pair);
    void *message;
    pthread_t sender = thread_start(send_all, NULL);
    for (size_t i = 0, len; i < COUNT(lengths); i++) {
        OK(vb_recv(pair.server.ep, &message, 0, &len, ALLOC));
        check_and_free(message, len, i);
    }
    thread_join(sender);
    vb_op tagged = *VB_OP(.flags = VB_TAGGED, .tag = 9);
    sender = thread_start(send_all, &tagged);
    for (size_t i = 0; i < COUNT(lengths); i++) {
        vb_envelope envelope;
        OK(vb_recv_tagged(pair.server.ep, &message, 0, &envelope,
                          VB_OP(.flags = VB_ALLOC, .ignore = VB_ANY_TAG)));
        CHECK_EQ(envelope.tag, 9);
        check_and_free(message, envelope.len, i);
    }
    thread_join(sender);
    pair_close(&pair);
}

TEST(every_failure_leaves_null)
{
    pair_connect(&pair);
    vb_ep *ep = pair.server.ep;
    void *message = &pair;
    FAILS(vb_recv(ep, &message, 0, NULL, VB_OP(.flags = VB_ALLOC, .timeout_ms = 1)), VB_ETIMEDOUT);
    CHECK(!message);
    message = &pair;
    FAILS(vb_recv(ep, &message, 0, NULL, VB_OP(.flags = VB_ALLOC | VB_IOV)), VB_EINVAL);
    CHECK(!message);
    FAILS(vb_recv(ep, &message, 8, NULL, ALLOC), VB_EINVAL);
    CHECK_CONTAINS(vb_error(), "capacity of 0");
    FAILS(vb_recv(ep, NULL, 0, NULL, ALLOC), VB_EINVAL);
    FAILS(vb_send(ep, &message, 0, ALLOC), VB_EINVAL);
    message = &pair;
    OK(vb_recv(ep, &message, 0, NULL, ASYNC_ALLOC));
    OK(vb_cancel(ep, NULL));
    AWAIT_STATUS(&pair.server, VB_EV_DONE, VB_ECANCELED);
    CHECK(!message);
    OK(vb_ep_close(pair.client.ep, NULL));
    message = &pair;
    FAILS(vb_recv(ep, &message, 0, NULL, ALLOC), VB_ECLOSED);
    CHECK(!message);
    pair_close(&pair);
}

static size_t mapped_bytes(void)
{
    char line[256];
    FILE *statm = fopen("/proc/self/statm", "re");
    CHECK(statm && fgets(line, sizeof line, statm));
    fclose(statm);
    return strtoull(line, NULL, 10) * (size_t)sysconf(_SC_PAGESIZE);
}

TEST(a_message_stays_queued_if_memory_runs_out)
{
    size_t len, huge = 128 * MIB;
    void *bytes = allocate(huge), *message;
    struct rlimit usual;
    pair_connect(&pair);
    OK(getrlimit(RLIMIT_AS, &usual));
    for (uint32_t tagged = 0; tagged <= VB_TAGGED; tagged += VB_TAGGED) {
        OK(vb_send(pair.client.ep, bytes, huge, VB_OP(.flags = VB_ASYNC | tagged)));
        OK(setrlimit(RLIMIT_AS, &(struct rlimit){mapped_bytes() + huge / 2, usual.rlim_max}));
        FAILS(vb_recv(pair.server.ep, &message, 0, NULL, VB_OP(.flags = VB_ALLOC | tagged)),
              VB_ELIMIT);
        OK(setrlimit(RLIMIT_AS, &usual));
        CHECK_CONTAINS(vb_error(), "it stays queued");
        CHECK(!message);
        FAILS(vb_recv(pair.server.ep, NULL, 0, &len, VB_OP(.flags = tagged)), VB_ERANGE);
        CHECK_EQ(len, huge);
    }
    OK(vb_ep_close(pair.client.ep, VB_OP(.flags = VB_ABORT)));
    pair_close(&pair);
    free(bytes);
}

ROLE(announce_and_stop)
{
    struct end end = serve(NULL);
    OK(vb_send(end.ep, filled(4 * MIB, 1), 4 * MIB, ASYNC));
    peer_barrier(parent);
    pause();
}

/* Unless this end can read the message by itself, it has allocated, and must free that. */
TEST(a_sender_that_dies_part_way_leaves_null_or_the_whole_message)
{
    struct peer *peer = peer_start(announce_and_stop);
    struct end end = dial(peer, NULL);
    peer_barrier(peer);
    while (!info_of(end.ep)->waiting_messages)
        OK(vb_poll(end.ctx, NULL, 0, 0));
    peer_suspend(peer);
    void *message;
    vb_event event;
    OK(vb_recv(end.ep, &message, 0, NULL, ASYNC_ALLOC));
    peer_kill(peer);
    do
        OK(vb_poll(end.ctx, &event, 1, VB_FOREVER));
    while (event.kind != VB_EV_DONE);
    CHECK_EQ(message != NULL, event.status == 0);
    if (message)
        verify(message, 4 * MIB, 1);
    free(message);
    vb_close(end.ctx);
}

TEST(a_multicast_receive_tells_its_sender)
{
    vb_ctx *ctx;
    vb_ep *members[2];
    const vb_multicast_info *info;
    OK(vb_open(VB_OPTIONS(.flags = VB_PAUSED), &ctx));
    for (int i = 0; i < 2; i++)
        OK(vb_multicast_join(ctx, "239.1.2.3", NULL, &members[i]));
    void *message;
    vb_source source;
    vb_event event;
    OK(vb_multicast_recv(members[1], &message, 0, NULL, &source, ASYNC_ALLOC));
    OK(vb_send(members[0], "first", 6, NULL));
    OK(vb_send(members[0], "second", 7, NULL));
    CHECK_EQ(vb_poll(ctx, &event, 1, VB_FOREVER), 1);
    CHECK(event.kind == VB_EV_DONE && event.len == 6);
    CHECK_STR(message, "first");
    free(message);
    OK(vb_multicast_query(members[0], &info));
    CHECK(source.qpn == info->qpn && source.sequence == 0 && !source.is_self);

    char text[8];
    size_t len;
    FAILS(vb_multicast_recv(members[1], text, 2, &len, &source, NULL), VB_ERANGE);
    OK(vb_multicast_recv(members[1], text, len, &len, &source, NULL));
    CHECK_STR(text, "second");
    CHECK_EQ(source.sequence, 1);
    OK(vb_multicast_recv(members[0], text, sizeof text, NULL, NULL, NULL));
    OK(vb_multicast_recv(members[0], text, sizeof text, NULL, &source, NULL));
    CHECK(source.is_self && source.sequence == 1);
    FAILS(vb_recv_notification(members[0], NULL, NULL), VB_ENOTSUP);
    OK(vb_close(ctx));
}

TEST(a_connection_has_no_sender_to_tell)
{
    pair_connect(&pair);
    FAILS(vb_multicast_recv(pair.server.ep, &(char){0}, 1, NULL, NULL, NULL), VB_EINVAL);
    CHECK_CONTAINS(vb_error(), "use vb_recv()");
    pair_close(&pair);
}
