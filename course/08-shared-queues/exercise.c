/* The clients named, each 0 to 3, send in turn to one SRQ. Print who sent each message. */
#include "../helloib.h"

enum {
    CLIENTS = 4
};
static struct ibv_qp *clients[CLIENTS], *servers[CLIENTS];

static void offer_buffer(struct node *node, struct ibv_srq *srq)
{
    struct ibv_sge sge = {(uintptr_t)node->memory + 8, 8, node->mr->lkey};
    struct ibv_recv_wr wr = {.sg_list = &sge, .num_sge = 1}, *bad;
    TRY(ibv_post_srq_recv(srq, &wr, &bad));
}

/* Take one message, and return the number of the client that sent it. */
static int serve(struct node *node, struct ibv_srq *srq)
{
    struct ibv_wc wc = await(node->received);
    /* Your turn: a shared buffer does not tell who filled it, and the pool is now empty. */
    (void)srq;
    return (int)wc.wr_id;
}

int main(int argc, char **argv)
{
    struct node node = open_node();
    struct ibv_srq_init_attr attr = {.attr = {.max_wr = 1, .max_sge = 1}};
    struct ibv_srq *srq = NEW(ibv_create_srq(node.pd, &attr));

    offer_buffer(&node, srq);
    for (int i = 0; i < CLIENTS; i++) {
        servers[i] = make_qp(&node, IBV_QPT_RC, srq);
        clients[i] = make_qp(&node, IBV_QPT_RC, NULL);
        connect_qp(&node, servers[i], address_of(&node, clients[i]));
        connect_qp(&node, clients[i], address_of(&node, servers[i]));
    }
    for (int i = 1; i < argc; i++) {
        post_send(&node, clients[abs(atoi(argv[i])) % CLIENTS], node.memory, 8);
        await(node.sent);
        printf("%d\n", serve(&node, srq));
    }
    for (int i = 0; i < CLIENTS; i++) {
        TRY(ibv_destroy_qp(servers[i]));
        TRY(ibv_destroy_qp(clients[i]));
    }
    TRY(ibv_destroy_srq(srq));
    close_node(&node);
}
