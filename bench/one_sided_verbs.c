/*
 * Raw verbs, on the first port of the first card: chains of prepared work requests, of which only
 * the last is signalled. It checks no bounds, and keeps nothing for a retry.
 */
#include "one_sided.h"

#include <errno.h>
#include <infiniband/verbs.h>
#include <string.h>

enum {
    CHAIN = 128,
    CHAINS_OPEN = 16,
    PORT = 1
};

static struct address {
    union ibv_gid gid;
    uint64_t region;
    uint32_t qpn, rkey, lid;
} peer;

static struct ibv_qp *qp;
static struct ibv_mr *mr;

static void must(int err, const char *what)
{
    if (err)
        harness_fail(what, strerror(err));
}

static void *made(void *object, const char *what)
{
    if (!object)
        harness_fail(what, strerror(errno));
    return object;
}

static void connect_qp(const struct ibv_port_attr *port, uint8_t reads, int access)
{
    struct ibv_qp_attr attr = {.qp_state = IBV_QPS_INIT,
                               .port_num = PORT,
                               .qp_access_flags = access,
                               .path_mtu = port->active_mtu,
                               .dest_qp_num = peer.qpn,
                               .max_rd_atomic = reads,
                               .max_dest_rd_atomic = reads,
                               .timeout = 18,
                               .retry_cnt = 7,
                               .ah_attr = {.grh = {.dgid = peer.gid, .hop_limit = 1},
                                           .dlid = peer.lid,
                                           .is_global = port->link_layer == IBV_LINK_LAYER_ETHERNET,
                                           .port_num = PORT}};
    must(ibv_modify_qp(qp, &attr,
                       IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS),
         "INIT");
    attr.qp_state = IBV_QPS_RTR;
    must(ibv_modify_qp(qp, &attr,
                       IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
                           IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER),
         "RTR");
    attr.qp_state = IBV_QPS_RTS;
    must(ibv_modify_qp(qp, &attr,
                       IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
                           IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC),
         "RTS");
}

void one_sided_connect(void *region, size_t bytes)
{
    const int access = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE;
    struct ibv_device **devices = made(ibv_get_device_list(NULL), "ibv_get_device_list");
    if (!devices[0])
        harness_fail("ibv_get_device_list", "there is no card");
    struct ibv_context *context = made(ibv_open_device(devices[0]), "ibv_open_device");
    struct ibv_pd *pd = made(ibv_alloc_pd(context), "ibv_alloc_pd");
    struct ibv_cq *cq =
        made(ibv_create_cq(context, CHAIN * CHAINS_OPEN, NULL, NULL, 0), "ibv_create_cq");
    mr = made(ibv_reg_mr(pd, region, bytes, access | IBV_ACCESS_LOCAL_WRITE), "ibv_reg_mr");
    struct ibv_qp_init_attr shape = {.send_cq = cq,
                                     .recv_cq = cq,
                                     .cap = {.max_send_wr = CHAIN * CHAINS_OPEN, .max_send_sge = 1},
                                     .qp_type = IBV_QPT_RC};
    qp = made(ibv_create_qp(pd, &shape), "ibv_create_qp");

    struct ibv_device_attr device;
    struct ibv_port_attr port;
    must(ibv_query_device(context, &device), "ibv_query_device");
    must(ibv_query_port(context, PORT, &port), "ibv_query_port");
    struct address own = {
        .region = (uintptr_t)region, .qpn = qp->qp_num, .rkey = mr->rkey, .lid = port.lid};
    must(ibv_query_gid(context, PORT, 0, &own.gid) ? errno : 0, "ibv_query_gid");
    pair_swap(&own, sizeof own, &peer, sizeof peer);
    connect_qp(&port, device.max_qp_init_rd_atom, access);
}

static int reap(void)
{
    struct ibv_wc wcs[CHAINS_OPEN];
    int count = ibv_poll_cq(qp->send_cq, CHAINS_OPEN, wcs);
    must(count < 0 ? EIO : 0, "ibv_poll_cq");
    for (int i = 0; i < count; i++)
        if (wcs[i].status != IBV_WC_SUCCESS)
            harness_fail("a work request", ibv_wc_status_str(wcs[i].status));
    return count;
}

static void move(const struct piece *pieces, size_t count, enum ibv_wr_opcode opcode)
{
    struct ibv_send_wr wrs[CHAIN], *refused;
    struct ibv_sge sges[CHAIN];
    for (int i = 0; i < CHAIN; i++) {
        sges[i].lkey = mr->lkey;
        wrs[i] = (struct ibv_send_wr){.next = &wrs[i + 1],
                                      .sg_list = &sges[i],
                                      .num_sge = 1,
                                      .opcode = opcode,
                                      .wr.rdma.rkey = peer.rkey};
    }
    int open = 0;
    for (size_t len; count; count -= len, pieces += len, open++) {
        len = count < CHAIN ? count : CHAIN;
        for (size_t i = 0; i < len; i++) {
            sges[i].addr = (uintptr_t)pieces[i].local;
            sges[i].length = pieces[i].len;
            wrs[i].wr.rdma.remote_addr = peer.region + pieces[i].offset;
        }
        wrs[len - 1].next = NULL;
        wrs[len - 1].send_flags = IBV_SEND_SIGNALED;
        while (open == CHAINS_OPEN)
            open -= reap();
        must(ibv_post_send(qp, wrs, &refused), "ibv_post_send");
    }
    while (open)
        open -= reap();
}

static void put_pieces(const struct piece *pieces, size_t count)
{
    move(pieces, count, IBV_WR_RDMA_WRITE);
}

static void get_pieces(const struct piece *pieces, size_t count)
{
    move(pieces, count, IBV_WR_RDMA_READ);
}

const struct way ways[] = {
    {"put-pieces", false, put_pieces}, {"get-pieces", true, get_pieces}, {0}};
