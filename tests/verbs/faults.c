/* What `verbena fault` does to packets, queue pairs and events, on two-cards.yaml. */
#include "fixture.h"

#include <stdio.h>
#include <stdlib.h>

enum {
    PACKETS = 400
};

static struct pair across(struct end_options options)
{
    struct pair p;
    options.device = device_open(0);
    p.a = end_create(options);
    options.device = device_open(1);
    p.b = end_create(options);
    end_set_peer(p.a, end_info(p.b));
    end_set_peer(p.b, end_info(p.a));
    return p;
}

static void expect_silence(struct end *end)
{
    CHECK_EQ(post_and_poll(end, work_for(end, IBV_WR_RDMA_WRITE, 8)), IBV_WC_RETRY_EXC_ERR);
}

TEST(a_port_that_goes_down_is_announced_and_retries_run_out)
{
    struct pair p = pair_start(across((struct end_options){0}));
    exchange(p.a, p.b, 8);
    fault("port-down node/right:1");
    CHECK_EQ(await_event(p.b->device, IBV_EVENT_PORT_ERR).element.port_num, 1);
    CHECK_EQ(ibv_query_port(p.b->device->context, 1, &p.b->device->port), 0);
    CHECK_EQ(p.b->device->port.state, IBV_PORT_DOWN);
    expect_silence(p.a);
    CHECK_EQ(end_state(p.b), IBV_QPS_RTS);
    CHECK(!is_readable(p.a->device->context->async_fd, 0));
}

TEST(a_request_survives_an_outage_shorter_than_its_retries)
{
    struct pair p = across((struct end_options){0});
    p.a->attr.timeout = 18;
    p.a->attr.retry_cnt = 7;
    exchange(pair_start(p).a, p.b, 8);
    fault("port-down node/left:1");
    post(p.a, IBV_WR_RDMA_WRITE, 8);
    CHECK(is_empty(p.a->cq));
    fault("port-up node/left:1");
    await_event(p.a->device, IBV_EVENT_PORT_ACTIVE);
    expect(p.a, IBV_WC_SUCCESS);
}

TEST(nothing_passes_without_power_or_under_total_loss)
{
    const char *const faults[] = {"power-off node", "loss 1"};
    for (size_t i = 0; i < COUNT(faults); i++) {
        struct pair p = pair_start(across((struct end_options){0}));
        exchange(p.a, p.b, 8);
        fault("%s", faults[i]);
        expect_silence(p.a);
        fault("clear");
    }
}

TEST(a_moved_gid_is_announced_and_strands_its_old_index)
{
    struct pair p = pair_start(across((struct end_options){0}));
    exchange(p.a, p.b, 8);
    fault("gid-move node/left:1");
    await_event(p.a->device, IBV_EVENT_GID_CHANGE);
    expect_silence(p.a);
    CHECK(!ibv_create_ah(p.a->device->pd, &p.a->attr.ah_attr));
}

TEST(multicast_does_not_leave_from_a_gid_that_has_moved)
{
    struct pair p = pair_start(across((struct end_options){.type = IBV_QPT_UD}));
    struct ibv_ah_attr address = p.a->attr.ah_attr;
    address.grh.dgid = (union ibv_gid){.raw = {[10] = 0xff, 0xff, 239, 1, 2, 3}};
    CHECK_EQ(ibv_attach_mcast(p.b->qp, &address.grh.dgid, 0), 0);
    struct work work = work_for(p.a, IBV_WR_SEND, 8);
    work.wr.wr.ud.ah = fixture_keep(OBJECT_AH, ibv_create_ah(p.a->device->pd, &address));
    work.wr.wr.ud.remote_qpn = 0xffffff;
    receive(p.b, 0, GRH + 8);
    receive(p.b, 64, GRH + 8);
    CHECK_EQ(post_and_poll(p.a, work), IBV_WC_SUCCESS);
    expect(p.b, IBV_WC_SUCCESS);
    fault("gid-move node/left:1");
    CHECK_EQ(post_and_poll(p.a, work), IBV_WC_SUCCESS);
    CHECK(is_empty(p.b->cq));
    CHECK_EQ(ibv_detach_mcast(p.b->qp, &address.grh.dgid, 0), 0);
}

TEST(a_removed_device_fails_its_work_and_can_still_be_closed)
{
    struct pair p = pair_start(across((struct end_options){0}));
    exchange(p.a, p.b, 8);
    receive(p.b, 0, 8);
    fault("device-remove node/right");
    await_event(p.b->device, IBV_EVENT_DEVICE_FATAL);
    expect(p.b, IBV_WC_WR_FLUSH_ERR);
    CHECK(!ibv_alloc_pd(p.b->device->context) && errno == EIO);
    expect_silence(p.a);
    int count;
    ibv_free_device_list(ibv_get_device_list(&count));
    CHECK_EQ(count, 1);
}

TEST(packets_larger_than_the_peers_port_takes_get_no_answer)
{
    struct pair p = across((struct end_options){0});
    p.a->attr.path_mtu = p.b->attr.path_mtu = IBV_MTU_4096;
    exchange(pair_start(p).a, p.b, 1024);
    CHECK_EQ(post_and_poll(p.a, work_for(p.a, IBV_WR_RDMA_WRITE, 1025)), IBV_WC_RETRY_EXC_ERR);
}

TEST(an_address_that_nobody_has_is_refused_on_roce)
{
    struct ibv_ah_attr address = device_open(0)->address;
    address.grh.dgid.raw[15] = 99;
    CHECK(!ibv_create_ah(device_open(0)->pd, &address) && errno == ETIMEDOUT);
}

struct arrivals {
    unsigned count, repeated, late;
    uint32_t digest;
};

static struct arrivals stream(enum ibv_qp_type type, const char *spec)
{
    struct pair p = pair_start(across((struct end_options){.type = type, .depth = 2 * PACKETS}));
    fault("%s", spec);
    for (uint32_t i = 0; i < 2 * PACKETS; i++)
        receive(p.b, 0, 100);
    for (uint32_t i = 0; i < PACKETS; i++) {
        struct work work = work_for(p.a, IBV_WR_SEND_WITH_IMM, 8);
        work.wr.imm_data = i;
        CHECK_EQ(post_and_poll(p.a, work), IBV_WC_SUCCESS);
    }
    fault("clear");
    fixture_destroy(p.a->qp); /* This delivers the packets that `reorder` held back. */

    struct arrivals arrivals = {0};
    struct ibv_wc wc;
    for (uint32_t last = 0; ibv_poll_cq(p.b->cq, 1, &wc) == 1; last = wc.imm_data) {
        arrivals.repeated += arrivals.count && wc.imm_data == last;
        arrivals.late += wc.imm_data < last;
        arrivals.digest = arrivals.digest * 31 + wc.imm_data;
        arrivals.count++;
    }
    return arrivals;
}

TEST(unreliable_services_show_loss_duplication_and_reordering)
{
    for (enum ibv_qp_type type = IBV_QPT_UC; type <= IBV_QPT_UD; type++) {
        struct arrivals lossy = stream(type, "loss 0.25");
        CHECK_RANGE(lossy.count, 250, 350);
        CHECK_EQ(lossy.repeated + lossy.late, 0);
        struct arrivals doubled = stream(type, "duplicate 0.25");
        CHECK_RANGE(doubled.repeated, 50, 150);
        CHECK_EQ(doubled.count, PACKETS + doubled.repeated);
        struct arrivals shuffled = stream(type, "reorder 0.25");
        CHECK_RANGE(shuffled.late, 30, 150);
        CHECK_EQ(shuffled.count, PACKETS);
    }
}

TEST(rc_hides_loss_duplication_and_reordering)
{
    const char *const faults[] = {"loss 0.5", "duplicate 0.5", "reorder 0.5"};
    for (size_t i = 0; i < COUNT(faults); i++) {
        struct arrivals arrivals = stream(IBV_QPT_RC, faults[i]);
        CHECK_EQ(arrivals.count, PACKETS);
        CHECK_EQ(arrivals.repeated + arrivals.late, 0);
    }
}

TEST(the_chosen_call_fails_once_and_does_no_harm)
{
    struct pair p = pair_start(across((struct end_options){0}));
    fault("fail-call ibv_post_send 2");
    exchange(p.a, p.b, 8);
    CHECK_EQ(try_post(p.a, work_for(p.a, IBV_WR_SEND, 8)), ENOMEM);
    exchange(p.a, p.b, 8);
    fault("fail-call ibv_reg_mr 1");
    CHECK(!ibv_reg_mr(p.a->device->pd, p.a->buffer, 8, 0) && errno == ENOMEM);
    register_mr(p.a->device, p.a->buffer, 8, 0);
}

static unsigned long counter(const char *device, const char *name)
{
    char text[256];
    snprintf(text, sizeof(text), "/sys/class/infiniband/%s/ports/1/counters/%s", device, name);
    FILE *file = fopen(text, "r");
    CHECK(file && fgets(text, sizeof(text), file));
    fclose(file);
    return strtoul(text, NULL, 10);
}

TEST(ports_count_packets_also_of_queue_pairs_that_have_gone)
{
    unsigned long out = counter("left", "port_xmit_packets");
    unsigned long in = counter("right", "port_rcv_packets");
    struct pair p = pair_start(across((struct end_options){0}));
    exchange(p.a, p.b, 8);
    exchange(p.a, p.b, 3000);
    CHECK_EQ(counter("left", "port_xmit_packets") - out, 4);
    fixture_destroy(p.a->qp);
    CHECK_EQ(counter("right", "port_rcv_packets") - in, 4);
}

TEARDOWN(clear_faults)
{
    fault("clear");
}

/* For surroundings.sh: a digest of which packets arrive. */
ROLE(print_digest)
{
    printf("%u\n", stream(IBV_QPT_UD, "loss 0.25").digest);
}
