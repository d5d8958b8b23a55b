/* Send "hello, " and the argument as one message, without copying the argument. */
#include "../helloib.h"

int main(int argc, char **argv)
{
    if (argc != 2)
        die("usage", "exercise NAME");
    struct node node = open_node();
    struct ibv_qp_init_attr attr = {
        .qp_type = IBV_QPT_RC,
        .send_cq = node.sent,
        .recv_cq = node.received,
        .cap = {.max_send_wr = 1, .max_recv_wr = 1, .max_send_sge = 2, .max_recv_sge = 1},
    };
    struct ibv_qp *qp = init_qp(&node, NEW(ibv_create_qp(node.pd, &attr)));
    connect_qp(&node, qp, address_of(&node, qp));
    char *recv_buf = node.memory + 100, *name = argv[1];
    post_receive(&node, qp, recv_buf, 1000);

    /* Your turn: the name lies outside the node's region, so its key is wrong. */
    struct ibv_sge pieces[] = {
        {(uintptr_t)node.memory, sprintf(node.memory, "hello, "), node.mr->lkey},
        {(uintptr_t)name, strlen(name), node.mr->lkey},
    };
    struct ibv_send_wr request = {
        .opcode = IBV_WR_SEND, .sg_list = pieces, .num_sge = 2, .send_flags = IBV_SEND_SIGNALED};
    struct ibv_send_wr *bad;
    TRY(ibv_post_send(qp, &request, &bad));
    await(node.sent);
    printf("%.*s\n", (int)await(node.received).byte_len, recv_buf);

    TRY(ibv_destroy_qp(qp));
    close_node(&node);
}
