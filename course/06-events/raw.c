/* Rank 0 sleeps in poll() until a message comes, or an asynchronous event. */
#include "../helloib.h"

#include <poll.h>

enum {
    MESSAGES = 3
};

/* Ask to be woken again, and only then empty the queue: the other order can miss a message. */
static void arm_and_drain(struct ibv_cq *cq)
{
    struct ibv_wc wc;
    TRY(ibv_req_notify_cq(cq, 0));
    while (poll_for(cq, 0, &wc) && wc.status == IBV_WC_SUCCESS)
        printf("completion: %u bytes\n", wc.byte_len);
}

static void sleep_and_serve(struct node *node)
{
    struct pollfd fds[] = {{node->channel->fd, POLLIN, 0}, {node->card->async_fd, POLLIN, 0}};

    arm_and_drain(node->received);
    while (!fds[1].revents && poll(fds, 2, 5000) > 0) {
        if (fds[0].revents) {
            struct ibv_cq *cq;
            void *unused;
            TRY(ibv_get_cq_event(node->channel, &cq, &unused));
            ibv_ack_cq_events(cq, 1);
        }
        arm_and_drain(node->received);
    }
    if (fds[1].revents) {
        struct ibv_async_event event;
        TRY(ibv_get_async_event(node->card, &event));
        printf("asynchronous event: %s\n", ibv_event_type_str(event.event_type));
        ibv_ack_async_event(&event);
    }
}

/* Send a few messages, then make an RDMA WRITE with an invalid rkey. */
static void send_then_misbehave(struct node *node, struct ibv_qp *qp)
{
    struct ibv_wc wc;
    for (int i = 1; i <= MESSAGES; i++) {
        post_send(node, qp, node->memory, 10 * i);
        await(node->sent);
    }
    post(node, qp, node->memory, 8, (struct ibv_send_wr){.opcode = IBV_WR_RDMA_WRITE});
    poll_for(node->sent, 10, &wc);
}

int main(void)
{
    int me = spawn(2);
    struct node node = open_node();
    struct ibv_qp *qp = make_qp(&node, IBV_QPT_RC, NULL);

    for (int i = 0; me == 0 && i < MESSAGES; i++)
        post_receive(&node, qp, node.memory + 100 * i, 100);
    pair_up(&node, qp, 1 - me);
    if (me == 0)
        sleep_and_serve(&node);
    else
        send_then_misbehave(&node, qp);

    barrier();
    TRY(ibv_destroy_qp(qp));
    close_node(&node);
}
