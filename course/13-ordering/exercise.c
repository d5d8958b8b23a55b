/* Rank 1 puts each argument in rank 0's memory, keeping the one before. Rank 0 prints both. */
#include "../helloib.h"

struct history {
    uint64_t current, previous;
};

static struct ibv_qp *data, *control;
static uint64_t address_and_rkey[2];

static struct ibv_send_wr request_for(enum ibv_wr_opcode opcode, size_t offset)
{
    return (struct ibv_send_wr){.opcode = opcode,
                                .wr.rdma = {address_and_rkey[0] + offset, address_and_rkey[1]}};
}

static void update(struct node *node, uint64_t value)
{
    struct ibv_send_wr fetch = request_for(IBV_WR_RDMA_READ, offsetof(struct history, current));
    struct ibv_send_wr keep = request_for(IBV_WR_RDMA_WRITE, offsetof(struct history, previous));
    struct ibv_send_wr store = request_for(IBV_WR_RDMA_WRITE, offsetof(struct history, current));
    uint64_t *words = (uint64_t *)node->memory;

    /* Your turn: there are three mistakes here, and none shows without --strict. */
    post(node, data, &words[0], 8, fetch);
    post(node, data, &words[0], 8, keep);
    words[0] = value;
    post(node, data, &words[0], 8, store);
    post_send(node, control, &words[2], 1); /* "look now" */
    for (int i = 0; i < 4; i++)
        await(node->sent);
}

int main(int argc, char **argv)
{
    static struct history history;
    int me = spawn(2);
    struct node node = open_node();
    int rights = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE;
    struct ibv_mr *mr = NEW(ibv_reg_mr(node.pd, &history, sizeof history, rights));

    pair_up(&node, data = make_qp(&node, IBV_QPT_RC, NULL), 1 - me);
    pair_up(&node, control = make_qp(&node, IBV_QPT_RC, NULL), 1 - me);
    address_and_rkey[0] = (uintptr_t)&history;
    address_and_rkey[1] = mr->rkey;
    swap(1 - me, address_and_rkey, sizeof address_and_rkey);

    for (int i = 1; i < argc; i++) {
        if (me == 0)
            post_receive(&node, control, node.memory, 1);
        barrier();
        if (me == 0) {
            await(node.received);
            if ((int)history.current != atoi(argv[i]))
                die("rank 0", "it was told to look, and the value is not there");
            printf("%d after %d\n", (int)history.current, (int)history.previous);
        } else {
            update(&node, atoi(argv[i]));
        }
    }
    barrier();
    TRY(ibv_destroy_qp(control));
    TRY(ibv_destroy_qp(data));
    TRY(ibv_dereg_mr(mr));
    close_node(&node);
}
