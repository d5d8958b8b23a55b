/* Rank 1 vanishes. See what rank 0 learns, and when. */
#include "../helloib.h"

int main(void)
{
    int me = spawn(2);
    struct node node = open_node();
    node.timeout = 14; /* wait 4.096 us x 2^14, or 67 ms, for each acknowledgement */
    node.retries = 2;
    struct ibv_qp *qp = make_qp(&node, IBV_QPT_RC, NULL);
    post_receive(&node, qp, node.memory + 100, 100);
    pair_up(&node, qp, 1 - me);

    pid_t peer = getpid();
    swap(1 - me, &peer, sizeof peer);
    if (me == 1)
        _exit(0); /* without closing, as in a crash */
    while (kill(peer, 0) == 0)
        usleep(1000);

    struct ibv_wc wc;
    printf("while idle: %s\n",
           poll_for(node.received, 0.2, &wc) ? "a completion" : "no completion");

    for (int i = 0; i < 3; i++)
        post_send(&node, qp, node.memory + i, 1);
    /* In a failed completion, trust only status, wr_id and qp_num. Even opcode is undefined. */
    for (int i = 0; i < 3; i++) {
        while (!poll_for(node.sent, 1, &wc))
            continue;
        printf("send %d: %s\n", (int)((char *)wc.wr_id - node.memory),
               ibv_wc_status_str(wc.status));
    }
    if (poll_for(node.received, 10, &wc))
        printf("the receive: %s\n", ibv_wc_status_str(wc.status));

    TRY(ibv_destroy_qp(qp));
    close_node(&node);
}
