/* Rank 0 keeps its arguments in a linked list and sleeps. Rank 1 prints them, a line each. */
#include "../helloib.h"

struct link {
    uint64_t next; /* an address in rank 0, or 0 */
    char word[24];
};

static void walk(struct node *node, struct ibv_qp *qp, uint64_t address, uint32_t rkey)
{
    struct link *copy = (struct link *)node->memory;
    /* Your turn: this prints only the first. */
    struct ibv_send_wr request = {.opcode = IBV_WR_RDMA_READ, .wr.rdma = {address, rkey}};
    post(node, qp, copy, sizeof *copy, request);
    await(node->sent);
    puts(copy->word);
}

int main(int argc, char **argv)
{
    static struct link links[64];
    if (argc < 2 || argc > 64)
        die("usage", "exercise WORD...");
    int me = spawn(2);
    struct node node = open_node();
    struct ibv_qp *qp = make_qp(&node, IBV_QPT_RC, NULL);
    struct ibv_mr *mr = NEW(ibv_reg_mr(node.pd, links, sizeof links, IBV_ACCESS_REMOTE_READ));
    uint64_t head_and_rkey[2] = {0, mr->rkey};

    for (int i = argc - 1; me == 0 && i > 0; i--) {
        struct link *link = &links[i * 37 % 64];
        snprintf(link->word, sizeof link->word, "%s", argv[i]);
        link->next = head_and_rkey[0];
        head_and_rkey[0] = (uintptr_t)link;
    }
    pair_up(&node, qp, 1 - me);
    swap(1 - me, head_and_rkey, sizeof head_and_rkey);
    if (me == 1)
        walk(&node, qp, head_and_rkey[0], head_and_rkey[1]);
    barrier();
    TRY(ibv_dereg_mr(mr));
    TRY(ibv_destroy_qp(qp));
    close_node(&node);
}
