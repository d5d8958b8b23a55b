/*
 * Traffic for captures, on links.yaml. $LINK is ib, ib-global, roce-v1, ipv4 or ipv6. The .expected
 * files list the packets of the tests whose names start with theirs.
 */
#include "verbs/fixture.h"

#include <fcntl.h>
#include <unistd.h>

enum {
    PATTERN_PERIOD = 251, /* packets.py knows it */
    IMMEDIATE = 0x01020304
};

static struct device *device_of(unsigned side)
{
    static const struct {
        const char *name;
        unsigned card, gid_index;
    } links[] = {
        {"ib", 0, 0}, {"ib-global", 0, 0}, {"roce-v1", 2, 2}, {"ipv4", 2, 3}, {"ipv6", 2, 5}};
    const char *name = getenv("LINK");
    size_t i = 0;
    while (name && strcmp(name, links[i].name) != 0)
        CHECK(++i < COUNT(links));
    struct device *device = device_open(links[i].card + side);
    device->address = (struct ibv_ah_attr){.grh = {.sgid_index = links[i].gid_index,
                                                   .hop_limit = 9,
                                                   .traffic_class = 40,
                                                   .flow_label = 77},
                                           .dlid = device->port.lid,
                                           .sl = 3,
                                           .is_global = i > 0,
                                           .port_num = 1};
    CHECK_EQ(ibv_query_gid(device->context, 1, links[i].gid_index, &device->address.grh.dgid), 0);
    return device;
}

static void fill_pattern(struct end *end)
{
    for (size_t i = 0; i < BUFFER_BYTES; i++)
        end->buffer[i] = i % PATTERN_PERIOD;
}

static struct pair join(struct end *a, struct end *b)
{
    end_set_peer(a, end_info(b));
    end_set_peer(b, end_info(a));
    fill_pattern(a);
    fill_pattern(b);
    a->attr.retry_cnt = a->attr.rnr_retry = 1;
    return (struct pair){a, b};
}

static struct pair create(enum ibv_qp_type type)
{
    struct end *a = end_create((struct end_options){.type = type, .device = device_of(0)});
    return join(a, end_create((struct end_options){.type = type, .device = device_of(1)}));
}

static void run(struct end *end, enum ibv_wr_opcode opcode, uint32_t length,
                enum ibv_wc_status status)
{
    struct work work = work_for(end, opcode, length);
    work.wr.imm_data = htobe32(IMMEDIATE);
    CHECK_EQ(post_and_poll(end, work), status);
}

static void deliver(struct pair p, enum ibv_wr_opcode opcode, uint32_t length)
{
    receive(p.b, 8 * KIB, 8 * KIB);
    run(p.a, opcode, length, IBV_WC_SUCCESS);
    expect(p.b, IBV_WC_SUCCESS);
}

TEST(operations_1_sends)
{
    struct pair p = pair_start(create(IBV_QPT_RC));
    deliver(p, IBV_WR_SEND, 0);
    deliver(p, IBV_WR_SEND, 17);
    deliver(p, IBV_WR_SEND, 2049);
    deliver(p, IBV_WR_SEND_WITH_IMM, 1024);
    deliver(p, IBV_WR_SEND_WITH_IMM, 2048);
}

TEST(operations_2_writes_reads_and_atomics)
{
    struct pair p = pair_start(create(IBV_QPT_RC));
    run(p.a, IBV_WR_RDMA_WRITE, 30, IBV_WC_SUCCESS);
    run(p.a, IBV_WR_RDMA_WRITE, 2500, IBV_WC_SUCCESS);
    deliver(p, IBV_WR_RDMA_WRITE_WITH_IMM, 3);
    deliver(p, IBV_WR_RDMA_WRITE_WITH_IMM, 1025);
    memset(p.a->buffer, 0, BUFFER_BYTES);
    run(p.a, IBV_WR_RDMA_READ, 99, IBV_WC_SUCCESS);
    run(p.a, IBV_WR_RDMA_READ, 2500, IBV_WC_SUCCESS);
    *(uint64_t *)p.b->buffer = 41;
    run(p.a, IBV_WR_ATOMIC_FETCH_AND_ADD, 8, IBV_WC_SUCCESS);
    run(p.a, IBV_WR_ATOMIC_CMP_AND_SWP, 8, IBV_WC_SUCCESS);
}

TEST(operations_3_gathering_and_invalidation)
{
    struct pair p = pair_start(create(IBV_QPT_RC));
    struct ibv_mw *window = fixture_keep(OBJECT_MW, ibv_alloc_mw(p.b->device->pd, IBV_MW_TYPE_2));
    struct work bind = work_for(p.b, IBV_WR_BIND_MW, 0);
    bind.wr.bind_mw.mw = window;
    bind.wr.bind_mw.rkey = ibv_inc_rkey(window->rkey);
    bind.wr.bind_mw.bind_info =
        (struct ibv_mw_bind_info){p.b->mr, (uintptr_t)p.b->buffer, 64, IBV_ACCESS_REMOTE_WRITE};
    CHECK_EQ(post_and_poll(p.b, bind), IBV_WC_SUCCESS);

    uintptr_t start = (uintptr_t)p.a->buffer;
    struct ibv_sge pieces[] = {{start, 1000, p.a->mr->lkey},
                               {start, 0, p.a->mr->lkey},
                               {start + 1000 + PATTERN_PERIOD, 100, p.a->mr->lkey}};
    struct work send = work_for(p.a, IBV_WR_SEND_WITH_INV, 0);
    send.wr.sg_list = pieces;
    send.wr.num_sge = COUNT(pieces);
    send.wr.invalidate_rkey = bind.wr.bind_mw.rkey;
    receive(p.b, 0, 1100);
    CHECK_EQ(post_and_poll(p.a, send), IBV_WC_SUCCESS);
}

TEST(operations_4_unreliable)
{
    struct pair p = pair_start(create(IBV_QPT_UC));
    deliver(p, IBV_WR_SEND, 1030);
    deliver(p, IBV_WR_RDMA_WRITE_WITH_IMM, 50);
    p = pair_start(create(IBV_QPT_UD));
    deliver(p, IBV_WR_SEND, 1000);
    deliver(p, IBV_WR_SEND_WITH_IMM, 21);
}

TEST(operations_5_xrc)
{
    struct device *device = device_of(1);
    struct ibv_xrcd_init_attr domain = {IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS, -1,
                                        O_CREAT};
    struct ibv_xrcd *xrcd = fixture_keep(OBJECT_XRCD, ibv_open_xrcd(device->context, &domain));
    struct end *a =
        end_create((struct end_options){.type = IBV_QPT_XRC_SEND, .device = device_of(0)});
    struct end *b =
        end_create((struct end_options){.type = IBV_QPT_XRC_RECV, .device = device, .xrcd = xrcd});
    struct ibv_srq_init_attr_ex attr = {.attr = {.max_wr = 1, .max_sge = 1},
                                        .comp_mask = IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD |
                                                     IBV_SRQ_INIT_ATTR_XRCD | IBV_SRQ_INIT_ATTR_CQ,
                                        .srq_type = IBV_SRQT_XRC,
                                        .pd = device->pd,
                                        .xrcd = xrcd,
                                        .cq = b->cq};
    struct ibv_srq *srq = fixture_keep(OBJECT_SRQ, ibv_create_srq_ex(device->context, &attr));
    pair_start(join(a, b));
    struct work work = work_for(a, IBV_WR_RDMA_WRITE, 1100);
    CHECK_EQ(ibv_get_srq_num(srq, &work.wr.qp_type.xrc.remote_srqn), 0);
    CHECK_EQ(post_and_poll(a, work), IBV_WC_SUCCESS);
}

TEST(operations_6_a_receiver_that_is_not_ready)
{
    run(pair_start(create(IBV_QPT_RC)).a, IBV_WR_SEND, 20, IBV_WC_RNR_RETRY_EXC_ERR);
    run(pair_start(create(IBV_QPT_RC)).a, IBV_WR_RDMA_WRITE_WITH_IMM, 1030,
        IBV_WC_RNR_RETRY_EXC_ERR);
}

TEST(operations_7_refusals)
{
    struct pair p = pair_start(create(IBV_QPT_RC));
    p.a->peer.rkey++;
    run(p.a, IBV_WR_RDMA_READ, 20, IBV_WC_REM_ACCESS_ERR);
    p = pair_start(create(IBV_QPT_RC));
    receive(p.b, 0, 10);
    run(p.a, IBV_WR_SEND, 20, IBV_WC_REM_INV_REQ_ERR);
    p = pair_start(create(IBV_QPT_RC));
    receive(p.b, 0, 1024);
    run(p.a, IBV_WR_SEND, 2049, IBV_WC_REM_INV_REQ_ERR);
}

static void write_with_psn(uint32_t psn, enum ibv_wc_status status)
{
    struct pair p = create(IBV_QPT_RC);
    p.a->attr.sq_psn = psn;
    run(pair_start(p).a, IBV_WR_RDMA_WRITE, 20, status);
}

TEST(operations_7_wrong_psns)
{
    write_with_psn(5, IBV_WC_RETRY_EXC_ERR);
    write_with_psn(FIRST_PSN - 5, IBV_WC_SUCCESS);
}

TEST(operations_8_no_answer)
{
    struct pair p = pair_start(create(IBV_QPT_RC));
    end_set_state(p.b, IBV_QPS_ERR);
    run(p.a, IBV_WR_RDMA_WRITE, 20, IBV_WC_RETRY_EXC_ERR);
}

TEST(operations_9_local_failures_send_nothing)
{
    run(pair_start(create(IBV_QPT_RC)).a, IBV_WR_SEND, BUFFER_BYTES + 1, IBV_WC_LOC_PROT_ERR);
    run(pair_start(create(IBV_QPT_RC)).a, IBV_WR_ATOMIC_FETCH_AND_ADD, 4, IBV_WC_LOC_LEN_ERR);
    run(pair_start(create(IBV_QPT_UC)).a, IBV_WR_SEND, BUFFER_BYTES + 1, IBV_WC_LOC_PROT_ERR);
    run(pair_start(create(IBV_QPT_UD)).a, IBV_WR_SEND, 5000, IBV_WC_LOC_LEN_ERR);
}

TEST(faults_1_loss)
{
    fault("loss 1");
    run(pair_start(create(IBV_QPT_RC)).a, IBV_WR_RDMA_WRITE, 20, IBV_WC_RETRY_EXC_ERR);
    run(pair_start(create(IBV_QPT_UD)).a, IBV_WR_SEND, 20, IBV_WC_SUCCESS);
    fault("loss 0.999999");
    run(pair_start(create(IBV_QPT_RC)).a, IBV_WR_RDMA_WRITE, 30, IBV_WC_SUCCESS);
    fault("clear");
}

TEST(faults_2_lost_acks)
{
    struct pair p = pair_start(create(IBV_QPT_RC));
    fault("ack-loss 1");
    *(uint64_t *)p.b->buffer = 41;
    run(p.a, IBV_WR_ATOMIC_FETCH_AND_ADD, 8, IBV_WC_RETRY_EXC_ERR);
    run(pair_start(create(IBV_QPT_RC)).a, IBV_WR_RDMA_WRITE, 1030, IBV_WC_RETRY_EXC_ERR);
    fault("clear");
}

TEST(faults_3_duplicated_and_reordered_datagrams)
{
    struct pair p = pair_start(create(IBV_QPT_UD));
    fault("duplicate 1");
    run(p.a, IBV_WR_SEND, 20, IBV_WC_SUCCESS);
    fault("clear");
    fault("reorder 1");
    struct work first = work_for(p.a, IBV_WR_SEND, 30), second = work_for(p.a, IBV_WR_SEND, 40);
    second.wr.sg_list = &second.sge;
    first.wr.next = &second.wr;
    CHECK_EQ(post_and_poll(p.a, first), IBV_WC_SUCCESS);
    fault("clear");
}

TEST(faults_4_a_port_that_is_down_sends_nothing)
{
    struct pair p = pair_start(create(IBV_QPT_RC));
    const char *card = ibv_get_device_name(p.a->device->context->device);
    fault("port-down %s:1", card);
    run(p.a, IBV_WR_RDMA_WRITE, 20, IBV_WC_RETRY_EXC_ERR);
    fault("clear");
}

TEST(multicast_to_two_members)
{
    static const union ibv_gid group = {.raw = {[10] = 0xff, 0xff, 239, 1, 2, 3}};
    struct pair members[] = {pair_start(create(IBV_QPT_UD)), pair_start(create(IBV_QPT_UD))};
    for (size_t i = 0; i < COUNT(members); i++) {
        CHECK_EQ(ibv_attach_mcast(members[i].b->qp, &group, 0), 0);
        receive(members[i].b, 0, 100);
    }
    struct end *sender = members[0].a;
    struct ibv_ah_attr address = sender->device->address;
    address.grh.dgid = group;
    sender->ah = fixture_keep(OBJECT_AH, ibv_create_ah(sender->device->pd, &address));
    sender->peer.qpn = 0xffffff;
    run(sender, IBV_WR_SEND, 20, IBV_WC_SUCCESS);
    for (size_t i = 0; i < COUNT(members); i++) {
        expect(members[i].b, IBV_WC_SUCCESS);
        CHECK_EQ(ibv_detach_mcast(members[i].b->qp, &group, 0), 0);
    }
}

/* Under --strict, the read is executed again after the write, as if its response had been lost. */
TEST(overtaken_read)
{
    struct pair p = pair_start(create(IBV_QPT_RC));
    struct work read = work_for(p.a, IBV_WR_RDMA_READ, 8),
                write = work_for(p.a, IBV_WR_RDMA_WRITE, 8);
    write.sge.addr += 100;
    write.wr.sg_list = &write.sge;
    read.wr.next = &write.wr;
    for (uint64_t since_ms = now_ms(); p.a->buffer[0] != 100; CHECK(keep_waiting(since_ms))) {
        fill_pattern(p.b);
        CHECK_EQ(post_and_poll(p.a, read), IBV_WC_SUCCESS);
        expect(p.a, IBV_WC_SUCCESS);
    }
}

/* Enough that the fast path would have opened. */
TEST(stream_of_100_writes)
{
    struct pair p = create(IBV_QPT_RC);
    p.a->attr.timeout = 6;
    p.a->attr.retry_cnt = 7;
    pair_start(p);
    for (int i = 0; i < 100; i++)
        run(p.a, IBV_WR_RDMA_WRITE, 1000, IBV_WC_SUCCESS);
}

ROLE(wait_for_datagrams)
{
    printf("waiting at %u\n", pair_start(create(IBV_QPT_UD)).b->qp->qp_num);
    fflush(stdout);
    pause();
}

/* 30 bytes go to the QP's number on the wrong card, and 20 to the right one. */
TEST(datagrams_to_another_process)
{
    struct end *end = pair_start(create(IBV_QPT_UD)).a;
    const char *number = getenv("QPN");
    CHECK(number);
    end->peer.qpn = strtoul(number, NULL, 0);
    run(end, IBV_WR_SEND, 20, IBV_WC_SUCCESS);
    end->ah = fixture_keep(OBJECT_AH, ibv_create_ah(end->device->pd, &end->device->address));
    run(end, IBV_WR_SEND, 30, IBV_WC_SUCCESS);
}

ROLE(write_for_ever)
{
    struct pair p = pair_start(create(IBV_QPT_RC));
    run(p.a, IBV_WR_RDMA_WRITE, BUFFER_BYTES, IBV_WC_SUCCESS);
    printf("writing as %d\n", getpid());
    fflush(stdout);
    for (;;) {
        run(p.a, IBV_WR_RDMA_WRITE, BUFFER_BYTES, IBV_WC_SUCCESS);
        usleep(10000);
    }
}

TEST(descriptors_that_the_program_replaces)
{
    struct pair p = pair_start(create(IBV_QPT_RC));
    run(p.a, IBV_WR_RDMA_WRITE, 20, IBV_WC_SUCCESS);
    FILE *own = tmpfile();
    CHECK(own && chdir("/") == 0 && clearenv() == 0);
    for (int fd = fileno(own) + 1; fd < 100; fd++)
        CHECK_EQ(dup2(fileno(own), fd), fd);
    run(p.a, IBV_WR_RDMA_WRITE, 30, IBV_WC_SUCCESS);
    CHECK_EQ(lseek(fileno(own), 0, SEEK_END), 0);
}
