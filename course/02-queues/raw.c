/* Connect a queue pair to itself, and send one message through it. */
#include "../helloib.h"

static void show_state(struct ibv_qp *qp)
{
    static const char *const names[] = {"RESET", "INIT", "RTR", "RTS", "SQD", "SQE", "ERR"};
    struct ibv_qp_attr attr;
    struct ibv_qp_init_attr init;
    TRY(ibv_query_qp(qp, &attr, IBV_QP_STATE, &init));
    printf("the queue pair is in state %s\n", names[attr.qp_state]);
}

int main(void)
{
    struct node node = open_node();
    struct ibv_qp *qp = make_qp(&node, IBV_QPT_RC, NULL);
    show_state(qp);
    connect_qp(&node, qp, address_of(&node, qp));
    show_state(qp);

    /* First post a receive buffer for the message. */
    char *recv_buf = node.memory, *send_buf = node.memory + 100;
    post_receive(&node, qp, recv_buf, 100);

    /* A work request names its bytes by address, length and the key of their region. */
    int length = sprintf(send_buf, "hello, me") + 1;
    struct ibv_sge bytes = {.addr = (uintptr_t)send_buf, .length = length, .lkey = node.mr->lkey};
    struct ibv_send_wr request = {
        .wr_id = 42, /* any number: it comes back in the completion */
        .opcode = IBV_WR_SEND,
        .sg_list = &bytes,
        .num_sge = 1,
        .send_flags = IBV_SEND_SIGNALED,
    };
    struct ibv_send_wr *bad;
    TRY(ibv_post_send(qp, &request, &bad));

    /* The card owns each buffer until its completion is polled. */
    printf("request %d is complete\n", (int)await(node.sent).wr_id);
    struct ibv_wc wc = await(node.received);
    printf("received %u bytes: %s\n", wc.byte_len, recv_buf);

    TRY(ibv_destroy_qp(qp));
    close_node(&node);
}
