/* Queue pairs for tests, and work on them. */
#include "fixture.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    SGES = 4,
    INLINE_BYTES = 128,
    EMPTY_POLLS_BEFORE_PAUSE = 100
};

static void give_memory(struct end *end, struct end_options options)
{
    size_t bytes = options.bytes ? options.bytes : BUFFER_BYTES;
    int fd = -1;
    if (options.in_file) {
        fd = memfd_create("buffer", MFD_CLOEXEC);
        CHECK(fd >= 0 && ftruncate(fd, bytes) == 0);
        end->buffer = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
        CHECK(end->buffer != MAP_FAILED);
    } else {
        end->buffer = fixture_keep(OBJECT_MEMORY, calloc(1, bytes));
    }
    end->mr = register_mr(end->device, end->buffer, bytes, ALL_ACCESS | IBV_ACCESS_MW_BIND);
    if (fd >= 0)
        close(fd);
}

static struct ibv_qp *create_qp(struct end *end, struct end_options options, unsigned depth)
{
    struct ibv_qp_init_attr_ex attr = {
        .send_cq = end->cq,
        .recv_cq = end->cq,
        .srq = options.srq,
        .cap = {depth, depth, SGES, SGES, INLINE_BYTES},
        .qp_type = options.type ? options.type : IBV_QPT_RC,
        .comp_mask = (options.xrcd ? IBV_QP_INIT_ATTR_XRCD : IBV_QP_INIT_ATTR_PD) |
                     (options.create_flags ? IBV_QP_INIT_ATTR_CREATE_FLAGS : 0) |
                     (options.operations ? IBV_QP_INIT_ATTR_SEND_OPS_FLAGS : 0),
        .pd = end->device->pd,
        .xrcd = options.xrcd,
        .create_flags = options.create_flags,
        .send_ops_flags = options.operations,
    };
    return fixture_keep(OBJECT_QP, ibv_create_qp_ex(end->device->context, &attr));
}

struct end *end_create(struct end_options options)
{
    struct device *device = options.device ? options.device : device_open(0);
    struct end *end = fixture_keep(OBJECT_MEMORY, calloc(1, sizeof(*end)));
    unsigned depth = options.depth ? options.depth : DEPTH;
    end->device = device;
    give_memory(end, options);
    if (options.with_channel)
        end->channel = fixture_keep(OBJECT_CHANNEL, ibv_create_comp_channel(device->context));
    end->cq = options.cq;
    if (!end->cq)
        end->cq =
            fixture_keep(OBJECT_CQ, ibv_create_cq(device->context,
                                                  options.cq_depth ? options.cq_depth : 4 * depth,
                                                  end, end->channel, 0));
    end->qp = create_qp(end, options, depth);
    end->attr = (struct ibv_qp_attr){.path_mtu = IBV_MTU_1024,
                                     .qkey = QKEY,
                                     .rq_psn = FIRST_PSN,
                                     .sq_psn = FIRST_PSN,
                                     .qp_access_flags = ALL_ACCESS,
                                     .max_rd_atomic = 4,
                                     .max_dest_rd_atomic = 4,
                                     .min_rnr_timer = 12,
                                     .port_num = 1,
                                     .timeout = on_rxe() ? 14 : 10,
                                     .retry_cnt = 6,
                                     .rnr_retry = 7};
    return end;
}

struct peer_info end_info(const struct end *end)
{
    return (struct peer_info){end->device->address, end->qp->qp_num, end->mr->rkey,
                              (uintptr_t)end->buffer};
}

static int usual_mask(enum ibv_qp_type type, enum ibv_qp_state state)
{
    bool reliable = type != IBV_QPT_UD && type != IBV_QPT_UC;
    if (state == IBV_QPS_INIT)
        return IBV_QP_PKEY_INDEX | IBV_QP_PORT |
               (type == IBV_QPT_UD ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS);
    if (state == IBV_QPS_RTS)
        return IBV_QP_SQ_PSN | (reliable ? IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                                               IBV_QP_MAX_QP_RD_ATOMIC
                                         : 0);
    if (type == IBV_QPT_UD)
        return 0;
    return IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
           (reliable ? IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER : 0);
}

int end_move(struct end *end, enum ibv_qp_state state, int without)
{
    end->attr.qp_state = state;
    return ibv_modify_qp(end->qp, &end->attr,
                         (usual_mask(end->qp->qp_type, state) | IBV_QP_STATE) & ~without);
}

void end_set_peer(struct end *end, struct peer_info peer)
{
    end->peer = peer;
    end->attr.dest_qp_num = peer.qpn;
    end->attr.ah_attr = peer.address;
    end->attr.ah_attr.grh.sgid_index = end->device->address.grh.sgid_index;
}

void end_start(struct end *end)
{
    for (enum ibv_qp_state state = IBV_QPS_INIT; state <= IBV_QPS_RTS; state++)
        CHECK_EQ(end_move(end, state, 0), 0);
    if (end->qp->qp_type == IBV_QPT_UD)
        end->ah = fixture_keep(OBJECT_AH, ibv_create_ah(end->device->pd, &end->attr.ah_attr));
}

void end_connect(struct end *end, struct peer_info peer)
{
    end_set_peer(end, peer);
    end_start(end);
}

void end_set_state(struct end *end, enum ibv_qp_state state)
{
    CHECK_EQ(ibv_modify_qp(end->qp, &(struct ibv_qp_attr){.qp_state = state}, IBV_QP_STATE), 0);
}

enum ibv_qp_state end_state(struct end *end)
{
    struct ibv_qp_attr attr;
    CHECK_EQ(ibv_query_qp(end->qp, &attr, IBV_QP_STATE, &(struct ibv_qp_init_attr){0}), 0);
    return attr.qp_state;
}

struct pair pair_create(struct end_options options)
{
    struct pair pair;
    pair.a = end_create(options);
    pair.b = end_create(options);
    end_set_peer(pair.a, end_info(pair.b));
    end_set_peer(pair.b, end_info(pair.a));
    return pair;
}

struct pair pair_start(struct pair pair)
{
    end_start(pair.a);
    end_start(pair.b);
    return pair;
}

struct pair pair_connect(struct end_options options)
{
    return pair_start(pair_create(options));
}

struct work work_for(struct end *end, enum ibv_wr_opcode opcode, uint32_t length)
{
    struct work work = {{.num_sge = 1, .opcode = opcode, .send_flags = IBV_SEND_SIGNALED},
                        {(uintptr_t)end->buffer, length, end->mr->lkey}};
    if (end->qp->qp_type == IBV_QPT_UD) {
        work.wr.wr.ud.ah = end->ah;
        work.wr.wr.ud.remote_qpn = end->peer.qpn;
        work.wr.wr.ud.remote_qkey = QKEY;
    } else if (opcode == IBV_WR_ATOMIC_FETCH_AND_ADD || opcode == IBV_WR_ATOMIC_CMP_AND_SWP) {
        work.wr.wr.atomic.remote_addr = end->peer.buffer;
        work.wr.wr.atomic.rkey = end->peer.rkey;
        work.wr.wr.atomic.compare_add = 1;
    } else {
        work.wr.wr.rdma.remote_addr = end->peer.buffer;
        work.wr.wr.rdma.rkey = end->peer.rkey;
    }
    return work;
}

int try_post(struct end *end, struct work work)
{
    struct ibv_send_wr *bad;
    if (!work.wr.sg_list)
        work.wr.sg_list = &work.sge;
    return ibv_post_send(end->qp, &work.wr, &bad);
}

void post(struct end *end, enum ibv_wr_opcode opcode, uint32_t length)
{
    CHECK_EQ(try_post(end, work_for(end, opcode, length)), 0);
}

enum ibv_wc_status post_and_poll(struct end *end, struct work work)
{
    CHECK_EQ(try_post(end, work), 0);
    return next_completion(end->cq).status;
}

int try_receive(struct end *end, size_t offset, uint32_t length)
{
    struct ibv_sge sge = {(uintptr_t)end->buffer + offset, length, end->mr->lkey};
    struct ibv_recv_wr wr = {.wr_id = offset, .sg_list = &sge, .num_sge = 1}, *bad;
    return end->qp->srq ? ibv_post_srq_recv(end->qp->srq, &wr, &bad)
                        : ibv_post_recv(end->qp, &wr, &bad);
}

void receive(struct end *end, size_t offset, uint32_t length)
{
    CHECK_EQ(try_receive(end, offset, length), 0);
}

struct ibv_wc next_completion(struct ibv_cq *cq)
{
    struct ibv_wc wc;
    int count = 0;
    for (int i = 0; i < EMPTY_POLLS_BEFORE_PAUSE && !count; i++)
        count = ibv_poll_cq(cq, 1, &wc);
    if (!count)
        AWAIT((count = ibv_poll_cq(cq, 1, &wc)));
    CHECK(count == 1);
    return wc;
}

struct ibv_wc expect_completion(struct end *end, enum ibv_wc_status status)
{
    struct ibv_wc wc = next_completion(end->cq);
    CHECK_STR(ibv_wc_status_str(wc.status), ibv_wc_status_str(status));
    return wc;
}

bool is_empty(struct ibv_cq *cq)
{
    return ibv_poll_cq(cq, 1, &(struct ibv_wc){0}) == 0;
}

void exchange(struct end *from, struct end *to, uint32_t length)
{
    static unsigned seed;
    uint32_t header = to->qp->qp_type == IBV_QPT_UD ? GRH : 0;
    fill(from->buffer, length, ++seed);
    to->buffer[header + length] = 0xee;
    receive(to, 0, header + length + 1);
    post(from, IBV_WR_SEND, length);
    CHECK_EQ(expect(from, IBV_WC_SUCCESS).opcode, IBV_WC_SEND);
    struct ibv_wc wc = expect(to, IBV_WC_SUCCESS);
    CHECK_EQ(wc.opcode, IBV_WC_RECV);
    CHECK_EQ(wc.byte_len, header + length);
    CHECK_EQ(wc.qp_num, to->qp->qp_num);
    CHECK(is_filled(to->buffer + header, length, seed));
    CHECK_EQ(to->buffer[header + length], 0xee);
}

void await_arrivals(void)
{
    struct pair p = pair_connect((struct end_options){0});
    exchange(p.a, p.b, 0);
}
