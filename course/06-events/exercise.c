/* Messages come in bursts, of the sizes given. Sleep until each, and print how many it had. */
#include "../helloib.h"

#include <poll.h>

static int sleep_and_count(struct node *node)
{
    struct ibv_cq *cq;
    struct ibv_wc wc;
    void *unused;

    if (poll(&(struct pollfd){node->channel->fd, POLLIN, 0}, 1, 1000) != 1)
        die("poll", "nothing woke us");
    TRY(ibv_get_cq_event(node->channel, &cq, &unused));
    ibv_ack_cq_events(cq, 1);
    /* Your turn: this finds one message, and is never woken again. */
    return ibv_poll_cq(cq, 1, &wc);
}

int main(int argc, char **argv)
{
    struct node node = open_node();
    struct ibv_qp *qp = make_qp(&node, IBV_QPT_RC, NULL);
    connect_qp(&node, qp, address_of(&node, qp));
    TRY(ibv_req_notify_cq(node.received, 0));

    for (int burst = 1; burst < argc; burst++) {
        for (int i = atoi(argv[burst]); i > 0; i--) {
            post_receive(&node, qp, node.memory + 8 * i, 8);
            post_send(&node, qp, node.memory, 8);
            await(node.sent);
        }
        printf("%d\n", sleep_and_count(&node));
    }
    TRY(ibv_destroy_qp(qp));
    close_node(&node);
}
