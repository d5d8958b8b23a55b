/* The default queues. It runs on the host `near` of hosts.yaml. */
#include "support/support.h"

static const size_t lengths[] = {32768, 16441, 8, 32768, 16440, 20000, 32767, 16441};

ROLE(late_receiver)
{
    struct end end = serve(NULL);
    CHECK(!strchr(info_of(end.ep)->queues, ':'));
    for (int round = 0; round < 2; round++) {
        peer_barrier(parent);
        for (size_t i = 0; i < COUNT(lengths); i++) {
            vb_event event = AWAIT(&end, VB_EV_MESSAGE);
            CHECK_EQ(event.len, lengths[i]);
            verify(event.data, event.len, round * COUNT(lengths) + i);
        }
        peer_barrier(parent);
    }
    CHECK_EQ(AWAIT(&end, VB_EV_LARGE).len, 32769);
    recv_tagged(end.ep, 32769, 0);
    OK(vb_close(end.ctx));
}

TEST(one_queue_takes_32_kib_without_waiting_for_the_receiver)
{
    static const char *const hosts[] = {"far", "roomy"};
    for (size_t h = 0; h < COUNT(hosts); h++) {
        struct peer *receiver = peer_start_on(hosts[h], late_receiver);
        struct end end = dial(receiver, NULL);
        for (int round = 0; round < 2; round++) {
            for (size_t i = 0; i < COUNT(lengths); i++)
                send_tagged(end.ep, lengths[i], round * COUNT(lengths) + i);
            peer_barrier(receiver);
            peer_barrier(receiver);
        }
        send_tagged(end.ep, 32769, 0);
        OK(vb_close(end.ctx));
        peer_join(receiver);
    }
}

enum {
    SENDERS = 4,
    MESSAGES_EACH = 60, /* together more than the queue has at first, and few enough to post */
};

ROLE(receiver_of_a_burst)
{
    vb_ep *eps[SENDERS];
    struct end end = serve(NULL);
    eps[0] = end.ep;
    for (int i = 1; i < SENDERS; i++)
        OK(vb_accept(end.listener, NULL, &eps[i]));
    peer_barrier(parent);
    peer_recv(parent);
    for (int i = 0; i < SENDERS * MESSAGES_EACH; i++)
        recv_tagged(eps[i / MESSAGES_EACH], 8, i);
    OK(vb_close(end.ctx));
}

/* The flushes end only if the card finds a buffer for each message. */
TEST(with_memlock_to_spare_the_queue_grows_for_many_senders)
{
    struct peer *receiver = peer_start_on("roomy", receiver_of_a_burst);
    const char *target = target_of("roomy", peer_recv(receiver));
    vb_ep *eps[SENDERS];
    vb_ctx *ctx;
    OK(vb_open(NULL, &ctx));
    for (int i = 0; i < SENDERS; i++)
        OK(vb_connect(ctx, target, NULL, &eps[i]));
    peer_barrier(receiver);
    for (int i = 0; i < SENDERS * MESSAGES_EACH; i++)
        send_tagged(eps[i / MESSAGES_EACH], 8, i);
    for (int i = 0; i < SENDERS; i++)
        OK(vb_flush(eps[i], NULL));
    peer_send(receiver, 0);
    OK(vb_close(ctx));
    peer_join(receiver);
}
