/*
 * The attributes of two routes that lead to each other's ports carry a message on each kind of
 * queue pair, and the addresses of a port bind to it.
 *
 * usage: attributes PORTS TARGET PORTS TARGET
 */
#include "queue.h"

#include <fcntl.h>
#include <rdma/rdma_cma.h>
#include <string.h>

static const enum ibv_qp_state states[] = {IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS};

static struct ibv_ah_attr follow(const vb_route *route, struct ibv_qp *qp, uint32_t peer_qp_num)
{
    struct ibv_qp_attr attr;
    int mask;
    for (size_t i = 0; i < sizeof states / sizeof *states; i++) {
        CHECK(vb_qp_attr(route, qp->qp_type, states[i], peer_qp_num, &attr, &mask) == 0);
        CHECK(ibv_modify_qp(qp, &attr, mask) == 0);
    }
    return attr.ah_attr;
}

static void exchange(const vb_route *routes[2], enum ibv_qp_type type)
{
    static struct queue ends[2];
    uint32_t len = type == IBV_QPT_UD ? routes[0]->mtu : QUEUE_MESSAGE_BYTES;
    for (int i = 0; i < 2; i++)
        queue_open(&ends[i], routes[i]->port->device->name, type);
    for (int i = 0; i < 2; i++) {
        ends[i].peer_qp_num = ends[!i].qp->qp_num;
        struct ibv_ah_attr vector = follow(routes[i], ends[i].qp, ends[i].peer_qp_num);
        ends[i].ah = type == IBV_QPT_UD ? ibv_create_ah(ends[i].pd, &vector) : NULL;
        queue_post_receive(&ends[i]);
    }
    for (int i = 0; i < 2; i++) {
        queue_send(&ends[i], len, i);
        queue_expect(&ends[!i], len, i);
    }
    for (int i = 0; i < 2; i++)
        queue_close(&ends[i]);
}

static void card_accepts_xrc_masks(const vb_route *route, struct queue *queue)
{
    struct ibv_xrcd *xrcd = ibv_open_xrcd(
        queue->context, &(struct ibv_xrcd_init_attr){
                            IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS, -1, O_CREAT});
    CHECK(xrcd);
    struct ibv_qp *sender = ibv_create_qp_ex(
        queue->context, &(struct ibv_qp_init_attr_ex){.send_cq = queue->cq,
                                                      .cap = {1, 0, 1, 0, 0},
                                                      .qp_type = IBV_QPT_XRC_SEND,
                                                      .comp_mask = IBV_QP_INIT_ATTR_PD,
                                                      .pd = queue->pd});
    struct ibv_qp *receiver = ibv_create_qp_ex(
        queue->context, &(struct ibv_qp_init_attr_ex){.qp_type = IBV_QPT_XRC_RECV,
                                                      .comp_mask = IBV_QP_INIT_ATTR_XRCD,
                                                      .xrcd = xrcd});
    CHECK(sender && receiver);
    follow(route, sender, receiver->qp_num);
    follow(route, receiver, sender->qp_num);
    CHECK(ibv_destroy_qp(sender) == 0 && ibv_destroy_qp(receiver) == 0);
    CHECK(ibv_close_xrcd(xrcd) == 0);
}

static void addresses_bind_to_the_port(const vb_port *port, struct ibv_context *context)
{
    struct sockaddr_storage addresses[128];
    int count = vb_port_addresses(context, port->number, addresses, 128);
    CHECK(count > 0 && vb_port_addresses(context, port->number, NULL, 0) == count);
    CHECK(vb_port_addresses(context, 0, addresses, 1) == VB_ENODEV);
    for (int i = 0; i < count && i < 128; i++) {
        struct rdma_cm_id *id;
        CHECK(rdma_create_id(NULL, &id, NULL, RDMA_PS_TCP) == 0);
        CHECK(rdma_bind_addr(id, (struct sockaddr *)&addresses[i]) == 0);
        CHECK(id->verbs && strcmp(id->verbs->device->name, port->device->name) == 0);
        CHECK(id->port_num == port->number);
        rdma_destroy_id(id);
    }
}

int main(int argc, char **argv)
{
    static struct queue queue;
    const vb_route *routes[2];
    struct ibv_qp_attr attr;
    int mask;
    CHECK(argc == 5);
    for (int i = 0; i < 2; i++)
        CHECK(vb_resolve(argv[2 + 2 * i], VB_RESOLVE_OPTIONS(.ports = argv[1 + 2 * i]),
                         &routes[i]) == 0);

    const vb_port *port = routes[0]->port;
    queue_open(&queue, port->device->name, IBV_QPT_RC);
    addresses_bind_to_the_port(port, queue.context);
    if (port->capabilities & VB_CAN_XRC)
        card_accepts_xrc_masks(routes[0], &queue);
    queue_close(&queue);

    if (port->link == VB_LINK_IWARP) {
        CHECK(vb_qp_attr(routes[0], IBV_QPT_RC, IBV_QPS_INIT, 1, &attr, &mask) == VB_ENOTSUP);
    } else {
        CHECK(vb_qp_attr(routes[0], IBV_QPT_RC, IBV_QPS_ERR, 1, &attr, &mask) == VB_EINVAL);
        exchange(routes, IBV_QPT_RC);
        exchange(routes, IBV_QPT_UC);
        exchange(routes, IBV_QPT_UD);
    }
    vb_route_free(routes[0]);
    vb_route_free(routes[1]);
    return 0;
}
