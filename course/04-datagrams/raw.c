/* One datagram queue pair sends to two others. Only one of them has posted a receive. */
#include "../helloib.h"

enum {
    HEADER = sizeof(struct ibv_grh), /* 40 bytes come before every datagram */
    SIZE = 64
};

static void send_to(struct node *node, struct ibv_qp *qp, struct address peer)
{
    struct ibv_ah_attr path = path_to(node, peer);
    struct ibv_ah *handle = NEW(ibv_create_ah(node->pd, &path));
    struct ibv_send_wr request = {
        .opcode = IBV_WR_SEND,
        .wr.ud = {.ah = handle, .remote_qpn = peer.qp_num, .remote_qkey = QKEY},
    };
    post(node, qp, node->memory, sprintf(node->memory, "postcard") + 1, request);
    await(node->sent); /* It has left our card. It may still be lost. */
    TRY(ibv_destroy_ah(handle));
}

int main(void)
{
    int me = spawn(3);
    struct node node = open_node();
    struct ibv_qp *qp = make_datagram_qp(&node);
    struct address address;
    struct ibv_wc wc;

    if (me == 0) {
        for (int peer = 1; peer <= 2; peer++) {
            address = address_of(&node, qp);
            swap(peer, &address, sizeof address);
            send_to(&node, qp, address);
            printf("rank 0 sent to rank %d: success\n", peer);
        }
        barrier();
    } else {
        if (me == 1)
            post_receive(&node, qp, node.memory, HEADER + SIZE);
        address = address_of(&node, qp);
        swap(0, &address, sizeof address);
        barrier();
        if (poll_for(node.received, 0.3, &wc) && wc.status == IBV_WC_SUCCESS)
            printf("rank %d got %u bytes: %s\n", me, wc.byte_len, node.memory + HEADER);
        else
            printf("rank %d got nothing\n", me);
    }
    TRY(ibv_destroy_qp(qp));
    close_node(&node);
}
