/* Rank i knows argument i. Every rank prints the sum of all four, and has only two connections. */
#include "../helloib.h"

/* Ranks 0 and 1, and 2 and 3, are joined by qps[0]. Ranks 0 and 2, and 1 and 3, by qps[1]. */
static int sum_of_all(struct node *node, struct ibv_qp *qps[2], int mine)
{
    int *out = (int *)node->memory, *in = out + 1;
    /* Your turn: this gives the sum of two. One more round gives the sum of four. */
    *out = mine;
    post_receive(node, qps[0], in, sizeof *in);
    barrier();
    if (my_rank == 3)
        usleep(50000); /* a slow rank: keep this */
    post_send(node, qps[0], out, sizeof *out);
    await(node->sent);
    await(node->received);
    return *out + *in;
}

int main(int argc, char **argv)
{
    if (argc != 5)
        die("usage", "exercise A B C D");
    int me = spawn(4);
    struct node node = open_node();
    struct ibv_qp *qps[2];

    for (int bit = 0; bit < 2; bit++) {
        qps[bit] = make_qp(&node, IBV_QPT_RC, NULL);
        pair_up(&node, qps[bit], me ^ (1 << bit));
    }
    printf("%d\n", sum_of_all(&node, qps, atoi(argv[1 + me])));
    barrier();
    TRY(ibv_destroy_qp(qps[0]));
    TRY(ibv_destroy_qp(qps[1]));
    close_node(&node);
}
