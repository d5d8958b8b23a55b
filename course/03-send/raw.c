/* Two processes play ping-pong over a reliable connection. */
#include "../helloib.h"

enum {
    ROUNDS = 3,
    SIZE = 64
};

int main(void)
{
    int me = spawn(2);
    struct node node = open_node();
    struct ibv_qp *qp = make_qp(&node, IBV_QPT_RC, NULL);
    char *recv_buf = node.memory, *send_buf = node.memory + SIZE;

    post_receive(&node, qp, recv_buf, SIZE); /* before the peer can send */
    pair_up(&node, qp, 1 - me);

    for (int turn = 0; turn < 2 * ROUNDS; turn++) {
        if (turn % 2 == me) {
            int length = sprintf(send_buf, "%s %d", me ? "pong" : "ping", turn / 2 + 1);
            post_send(&node, qp, send_buf, length);
            await(node.sent);
        } else {
            struct ibv_wc wc = await(node.received);
            printf("rank %d got \"%.*s\"\n", me, (int)wc.byte_len, recv_buf);
            post_receive(&node, qp, recv_buf, SIZE); /* before we answer */
        }
    }

    barrier(); /* The peer may still need our acknowledgement. */
    TRY(ibv_destroy_qp(qp));
    close_node(&node);
}
