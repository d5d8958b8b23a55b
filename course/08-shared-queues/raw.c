/* Share receive buffers (SRQ), then the connection too (XRC). One process plays every part. */
#include "../helloib.h"

#include <fcntl.h>

enum {
    PEERS = 3,
    SIZE = 64
};

static void post_shared(struct node *node, struct ibv_srq *srq, int slot)
{
    struct ibv_sge sge = {(uintptr_t)node->memory + SIZE * (1 + slot), SIZE, node->mr->lkey};
    struct ibv_recv_wr wr = {.wr_id = slot, .sg_list = &sge, .num_sge = 1}, *bad;
    TRY(ibv_post_srq_recv(srq, &wr, &bad));
}

/* Three connections draw on one pool of two buffers. */
static void share_buffers(struct node *node)
{
    struct ibv_srq_init_attr attr = {.attr = {.max_wr = 2, .max_sge = 1}};
    struct ibv_srq *srq = NEW(ibv_create_srq(node->pd, &attr));
    struct ibv_qp *clients[PEERS], *servers[PEERS];

    post_shared(node, srq, 0);
    post_shared(node, srq, 1);
    for (int i = 0; i < PEERS; i++) {
        clients[i] = make_qp(node, IBV_QPT_RC, NULL);
        servers[i] = make_qp(node, IBV_QPT_RC, srq);
        connect_qp(node, clients[i], address_of(node, servers[i]));
        connect_qp(node, servers[i], address_of(node, clients[i]));
    }
    for (int i = 0; i < PEERS; i++) {
        post_send(node, clients[i], node->memory, SIZE);
        await(node->sent);
        struct ibv_wc wc = await(node->received);
        printf("SRQ: client %d came in on QP %#x, in buffer %d\n", i, wc.qp_num, (int)wc.wr_id);
        post_shared(node, srq, wc.wr_id); /* back to the pool */
    }
    for (int i = 0; i < PEERS; i++) {
        TRY(ibv_destroy_qp(clients[i]));
        TRY(ibv_destroy_qp(servers[i]));
    }
    TRY(ibv_destroy_srq(srq));
}

/* Each process of the receiving host would make one of these, and publish its number. */
static struct ibv_srq *make_xrc_srq(struct node *node, struct ibv_xrcd *domain)
{
    struct ibv_srq_init_attr_ex attr = {
        .attr = {.max_wr = 1, .max_sge = 1},
        .comp_mask = IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD | IBV_SRQ_INIT_ATTR_XRCD |
                     IBV_SRQ_INIT_ATTR_CQ,
        .srq_type = IBV_SRQT_XRC,
        .pd = node->pd,
        .xrcd = domain,
        .cq = node->received,
    };
    return NEW(ibv_create_srq_ex(node->card, &attr));
}

/* One connection delivers to three queues. */
static void share_connection(struct node *node, struct ibv_xrcd *domain)
{
    struct ibv_qp_init_attr_ex out = {
        .qp_type = IBV_QPT_XRC_SEND,
        .comp_mask = IBV_QP_INIT_ATTR_PD,
        .pd = node->pd,
        .send_cq = node->sent,
        .cap = {.max_send_wr = 1, .max_send_sge = 1},
    };
    struct ibv_qp_init_attr_ex in = {
        .qp_type = IBV_QPT_XRC_RECV, .comp_mask = IBV_QP_INIT_ATTR_XRCD, .xrcd = domain};
    struct ibv_qp *sender = init_qp(node, NEW(ibv_create_qp_ex(node->card, &out)));
    struct ibv_qp *receiver = init_qp(node, NEW(ibv_create_qp_ex(node->card, &in)));
    connect_qp(node, sender, address_of(node, receiver));
    connect_qp(node, receiver, address_of(node, sender));

    for (int i = 0; i < PEERS; i++) {
        struct ibv_srq *srq = make_xrc_srq(node, domain);
        struct ibv_send_wr request = {.opcode = IBV_WR_SEND};
        post_shared(node, srq, i);
        TRY(ibv_get_srq_num(srq, &request.qp_type.xrc.remote_srqn));
        post(node, sender, node->memory, SIZE, request);
        await(node->sent);
        struct ibv_wc wc = await(node->received);
        printf("XRC: SRQ %d was reached by QP %#x\n", (int)wc.wr_id, wc.qp_num);
        TRY(ibv_destroy_srq(srq));
    }
    TRY(ibv_destroy_qp(sender));
    TRY(ibv_destroy_qp(receiver));
}

int main(void)
{
    struct node node = open_node();
    share_buffers(&node);

    if (node.limits.device_cap_flags & IBV_DEVICE_XRC) {
        /* Processes share a domain by opening the same file. With none, it is private. */
        struct ibv_xrcd_init_attr attr = {
            .comp_mask = IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS,
            .fd = -1,
            .oflags = O_CREAT,
        };
        struct ibv_xrcd *domain = NEW(ibv_open_xrcd(node.card, &attr));
        share_connection(&node, domain);
        TRY(ibv_close_xrcd(domain));
    } else {
        puts("XRC: this card has none");
    }
    close_node(&node);
}
