/* Post COUNT writes. Signal only every 16th and the last, and print how many completions came. */
#include "../helloib.h"

static int stream(struct node *node, struct ibv_qp *qp, struct ibv_send_wr request, int count)
{
    int completions = 0;
    struct ibv_send_wr *bad;

    for (int i = 1; i <= count; i++) {
        /* Your turn: only the last is signalled, so the send queue fills up for good. */
        request.send_flags = i == count ? IBV_SEND_SIGNALED : 0;
        TRY(ibv_post_send(qp, &request, &bad));
    }
    await(node->sent);
    completions++;
    return completions;
}

int main(int argc, char **argv)
{
    if (argc != 2)
        die("usage", "exercise COUNT");
    struct node node = open_node();
    struct ibv_qp *qp = make_qp(&node, IBV_QPT_RC, NULL);
    struct ibv_mr *target = NEW(
        ibv_reg_mr(node.pd, node.memory + 8, 8, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE));
    struct ibv_sge sge = {(uintptr_t)node.memory, 8, node.mr->lkey};
    struct ibv_send_wr request = {
        .opcode = IBV_WR_RDMA_WRITE,
        .sg_list = &sge,
        .num_sge = 1,
        .wr.rdma = {(uintptr_t)target->addr, target->rkey},
    };

    connect_qp(&node, qp, address_of(&node, qp));
    printf("%d\n", stream(&node, qp, request, atoi(argv[1])));
    if (poll_for(node.sent, 0.1, &(struct ibv_wc){0}))
        die("stream", "it returned before its last completion");
    TRY(ibv_dereg_mr(target));
    TRY(ibv_destroy_qp(qp));
    close_node(&node);
}
