/* Rank 0 sends the numbers 1 to COUNT, and rank 1 prints their sum. It works up to 64. */
#include "../helloib.h"

static void produce(struct node *node, struct ibv_qp *qp, int count)
{
    int *number = (int *)node->memory;
    for (int i = 1; i <= count; i++) {
        *number = i;
        post_send(node, qp, number, sizeof *number);
        await(node->sent);
        /* Your turn: after DEPTH messages, wait until the consumer has room again. */
    }
}

static void consume(struct node *node, struct ibv_qp *qp, int count)
{
    long sum = 0;
    for (int i = 1; i <= count; i++) {
        int *number = (int *)await(node->received).wr_id;
        sum += *number;
        /* Your turn: post the buffer again, and tell the producer when it may go on. */
        (void)qp;
        if (i % 100 == 0)
            usleep(2000); /* a slow consumer: keep this */
    }
    printf("%ld\n", sum);
}

int main(int argc, char **argv)
{
    if (argc != 2)
        die("usage", "exercise COUNT");
    int me = spawn(2);
    struct node node = open_node();
    struct ibv_qp *qp = make_qp(&node, IBV_QPT_RC, NULL);

    for (int i = 0; me == 1 && i < DEPTH; i++)
        post_receive(&node, qp, (int *)node.memory + i, sizeof(int));
    pair_up(&node, qp, 1 - me);
    (me == 0 ? produce : consume)(&node, qp, atoi(argv[1]));
    barrier();
    TRY(ibv_destroy_qp(qp));
    close_node(&node);
}
