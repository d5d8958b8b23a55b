/* Four ranks, a connection between each two, and four patterns of who sends to whom. */
#include "../helloib.h"

enum {
    N = 4
};

/* Sets of ranks, a bit for each. Every sender sends to every receiver but itself. */
static const struct pattern {
    const char *name;
    unsigned senders, receivers;
} patterns[] = {{"1->N", 0x1, 0xf}, {"N->1", 0xf, 0x1}, {"M->N", 0x3, 0xc}, {"all", 0xf, 0xf}};

static bool sends(struct pattern pattern, int from, int to)
{
    return from != to && (pattern.senders >> from & 1) && (pattern.receivers >> to & 1);
}

static void run(struct node *node, struct ibv_qp **qps, struct pattern pattern)
{
    char *recv_buf = node->memory, *send_buf = node->memory + N;
    int incoming = 0, outgoing = 0;

    memset(recv_buf, '.', N);
    *send_buf = (char)('0' + my_rank);
    for (int peer = 0; peer < N; peer++)
        if (sends(pattern, peer, my_rank)) {
            post_receive(node, qps[peer], &recv_buf[peer], 1);
            incoming++;
        }
    barrier();

    /* Each begins with its neighbour, so that they do not all send to rank 0 at once. */
    for (int step = 1; step < N; step++) {
        int peer = (my_rank + step) % N;
        if (sends(pattern, my_rank, peer)) {
            post_send(node, qps[peer], send_buf, 1);
            outgoing++;
        }
    }
    while (outgoing--) /* Wait only now, so that the transfers overlap. */
        await(node->sent);
    while (incoming--)
        await(node->received);
    printf("   %s [%.*s]", pattern.name, N, recv_buf);
}

int main(void)
{
    int me = spawn(N);
    struct node node = open_node();
    struct ibv_qp *qps[N] = {0};

    for (int peer = 0; peer < N; peer++)
        if (peer != me) {
            qps[peer] = make_qp(&node, IBV_QPT_RC, NULL);
            pair_up(&node, qps[peer], peer);
        }
    printf("rank %d heard from:", me);
    for (size_t i = 0; i < sizeof patterns / sizeof *patterns; i++)
        run(&node, qps, patterns[i]);
    printf("\n");

    barrier();
    for (int peer = 0; peer < N; peer++)
        if (peer != me)
            TRY(ibv_destroy_qp(qps[peer]));
    close_node(&node);
}
