/* Send the argument, of up to 8,000 characters, to ourselves in datagrams, and print it. */
#include "../helloib.h"

int main(int argc, char **argv)
{
    if (argc != 2 || strlen(argv[1]) > 8000)
        die("usage", "exercise TEXT");
    struct node node = open_node();
    struct ibv_qp *qp = make_datagram_qp(&node);
    struct ibv_ah_attr path = path_to(&node, node.address);
    struct ibv_send_wr request = {
        .opcode = IBV_WR_SEND,
        .wr.ud = {NEW(ibv_create_ah(node.pd, &path)), qp->qp_num, QKEY},
    };
    char *text = node.memory, *recv_buf = node.memory + 8192;
    int length = sprintf(text, "%s", argv[1]);

    /* Your turn: there are two mistakes here. See node.address.mtu, and lesson 1. */
    post_receive(&node, qp, recv_buf, length);
    post(&node, qp, text, length, request);
    await(node.sent);
    printf("%.*s", (int)await(node.received).byte_len, recv_buf);

    printf("\n");
    TRY(ibv_destroy_ah(request.wr.ud.ah));
    TRY(ibv_destroy_qp(qp));
    close_node(&node);
}
