/* Routers, links, VLANs and LIDs, on the cards of networks.yaml. */
#include "explained.h"
#include "fixture.h"

#include <arpa/inet.h>
#include <endian.h>
#include <infiniband/ib.h>
#include <netinet/ip.h>
#include <rdma/rdma_cma.h>
#include <stdio.h>

enum {
    NEAR,
    NEXT,
    FAR,
    RACK3,
    RACK4,
    TWIN,
    LMC1,
    LMC2,
    EAST,
    WEST,
    V1 = IBV_GID_TYPE_ROCE_V1,
    V2 = IBV_GID_TYPE_ROCE_V2,
    LENGTH = 100
};

struct flow {
    unsigned from, to;
    const char *source, *target;
    unsigned type;
    uint8_t hop_limit;
};

static union ibv_gid gid_of(const char *text)
{
    char mapped[64];
    union ibv_gid gid;
    snprintf(mapped, sizeof(mapped), "%s%s", strchr(text, ':') ? "" : "::ffff:", text);
    CHECK(inet_pton(AF_INET6, mapped, gid.raw) == 1);
    return gid;
}

static uint8_t gid_index(struct device *device, const char *text, unsigned type)
{
    union ibv_gid gid = gid_of(text);
    struct ibv_gid_entry entry;
    for (int index = 0;; index++) {
        CHECK(index < device->port.gid_tbl_len);
        if (!ibv_query_gid_ex(device->context, 1, index, &entry, 0) && entry.gid_type == type &&
            !memcmp(&entry.gid, &gid, sizeof(gid)))
            return index;
    }
}

static struct ibv_ah_attr address_of(struct flow flow)
{
    return (struct ibv_ah_attr){
        .grh = {.dgid = gid_of(flow.target),
                .sgid_index = gid_index(device_open(flow.from), flow.source, flow.type),
                .hop_limit = flow.hop_limit},
        .is_global = true,
        .port_num = 1};
}

static struct pair pair_between(unsigned from, unsigned to, enum ibv_qp_type type)
{
    struct pair pair = {end_create((struct end_options){.type = type, .device = device_open(from)}),
                        end_create((struct end_options){.type = type, .device = device_open(to)})};
    end_set_peer(pair.a, end_info(pair.b));
    end_set_peer(pair.b, end_info(pair.a));
    pair.a->attr.retry_cnt = 0;
    return pair;
}

static struct pair pair_along(struct flow flow, enum ibv_qp_type type)
{
    struct pair pair = pair_between(flow.from, flow.to, type);
    pair.a->attr.ah_attr = address_of(flow);
    pair.b->attr.ah_attr =
        address_of((struct flow){flow.to, flow.from, flow.target, flow.source, flow.type, 64});
    return pair;
}

static void delivers(struct flow flow)
{
    struct pair pair = pair_start(pair_along(flow, IBV_QPT_RC));
    exchange(pair.a, pair.b, LENGTH);
}

static void times_out(struct pair pair, const char *reason)
{
    pair_start(pair);
    CHECK_EQ(post_and_poll(pair.a, work_for(pair.a, IBV_WR_RDMA_WRITE, LENGTH)),
             IBV_WC_RETRY_EXC_ERR);
    EXPLAINS(reason);
}

static void drops(struct flow flow, const char *reason)
{
    times_out(pair_along(flow, IBV_QPT_RC), reason);
}

static void refuses(struct flow flow, int error, const char *reason)
{
    struct end *end = pair_along(flow, IBV_QPT_RC).a;
    CHECK_EQ(end_move(end, IBV_QPS_INIT, 0), 0);
    CHECK_EQ(end_move(end, IBV_QPS_RTR, 0), error);
    EXPLAINS(reason);
    CHECK(!ibv_create_ah(end->device->pd, &end->attr.ah_attr));
    CHECK_EQ(errno, error);
}

TEST(one_link_carries_every_kind_of_gid_with_any_hop_limit)
{
    delivers((struct flow){NEAR, NEXT, "10.1.0.1", "10.1.0.2", V2, 0});
    delivers((struct flow){NEAR, NEXT, "10.1.0.1", "10.1.0.2", V1, 1});
    delivers((struct flow){NEAR, NEXT, "fe80::1", "fe80::2", V2, 1});
    delivers((struct flow){NEAR, NEXT, "fe80::1", "fe80::2", V1, 1});
}

TEST(a_router_forwards_only_roce_v2_with_a_hop_to_spare)
{
    delivers((struct flow){NEAR, FAR, "10.1.0.1", "10.2.0.1", V2, 2});
    delivers((struct flow){NEAR, FAR, "fd01::1", "fd02::1", V2, 2});
    drops((struct flow){NEAR, FAR, "10.1.0.1", "10.2.0.1", V2, 1}, "raise grh.hop_limit");
    drops((struct flow){NEAR, FAR, "fd01::1", "fd02::1", V2, 0}, "raise grh.hop_limit");
    drops((struct flow){NEAR, FAR, "10.1.0.1", "10.2.0.1", V1, 64}, "RoCE v1 does not cross");
}

TEST(acknowledgements_cross_the_router_too)
{
    struct pair pair =
        pair_along((struct flow){NEAR, FAR, "10.1.0.1", "10.2.0.1", V2, 64}, IBV_QPT_RC);
    pair.b->attr.ah_attr.grh.hop_limit = 1;
    times_out(pair, "answers to GID 10.1.0.1: the router");
}

TEST(a_link_local_gid_stays_on_its_link)
{
    refuses((struct flow){NEAR, FAR, "fe80::1", "fe80::3", V2, 64}, ETIMEDOUT, "is link-local");
    drops((struct flow){NEAR, FAR, "fe80::1", "fe80::3", V1, 64}, "is link-local");

    struct pair pair =
        pair_along((struct flow){NEAR, FAR, "fd01::1", "fd02::1", V2, 64}, IBV_QPT_RC);
    pair.a->attr.ah_attr.grh.sgid_index = gid_index(pair.a->device, "fe80::1", V2);
    times_out(pair, "a link-local GID does not cross");
}

TEST(the_source_gid_chooses_the_vlan)
{
    delivers((struct flow){NEAR, NEXT, "fe80::71", "fe80::72", V2, 1});
    refuses((struct flow){NEAR, NEXT, "fe80::1", "fe80::72", V2, 1}, ETIMEDOUT, "subnet or VLAN");
    refuses((struct flow){NEAR, NEXT, "10.7.0.1", "10.7.0.8", V2, 64}, ETIMEDOUT, "another VLAN");
    delivers((struct flow){NEAR, NEXT, "10.7.0.1", "10.1.0.2", V2, 64});
    drops((struct flow){NEAR, NEXT, "10.7.0.1", "10.1.0.2", V2, 1}, "raise grh.hop_limit");
}

TEST(the_subnets_of_an_unrouted_network_do_not_reach_each_other)
{
    delivers((struct flow){RACK3, RACK4, "10.5.0.1", "10.5.0.2", V2, 1});
    refuses((struct flow){RACK3, RACK4, "10.3.0.1", "10.4.0.1", V2, 64}, ETIMEDOUT, "not routed");
    refuses((struct flow){RACK3, RACK4, "fd03::1", "fd04::1", V2, 64}, ENETUNREACH, "not routed");
}

static const uint8_t *header_after(struct flow flow)
{
    struct pair pair = pair_start(pair_along(flow, IBV_QPT_UD));
    exchange(pair.a, pair.b, LENGTH);
    return pair.b->buffer;
}

TEST(a_receiver_sees_the_hop_that_the_router_took)
{
    const size_t ipv4_at = GRH - sizeof(struct iphdr),
                 ttl_at = ipv4_at + offsetof(struct iphdr, ttl);
    CHECK_EQ(header_after((struct flow){NEAR, NEXT, "10.1.0.1", "10.1.0.2", V2, 9})[ttl_at], 9);
    const uint8_t *header = header_after((struct flow){NEAR, FAR, "10.1.0.1", "10.2.0.1", V2, 9});
    CHECK_EQ(header[ttl_at], 8);
    unsigned sum = 0;
    for (size_t at = ipv4_at; at < GRH; at += 2)
        sum += header[at] << 8 | header[at + 1];
    CHECK_EQ(sum % 0xffff, 0);

    header = header_after((struct flow){NEAR, FAR, "fd01::1", "fd02::1", V2, 9});
    CHECK_EQ(header[offsetof(struct ibv_grh, hop_limit)], 8);
}

/* @flow's target is a group. The fault in @spec, if any, starts once the address handle exists. */
static bool is_received(struct flow flow, const char *spec)
{
    struct pair pair = pair_between(flow.from, flow.to, IBV_QPT_UD);
    const union ibv_gid group = gid_of(flow.target);
    pair.a->attr.ah_attr = address_of(flow);
    pair.a->peer.qpn = 0xffffff;
    pair.b->attr.ah_attr = pair.b->device->address;
    pair_start(pair);
    CHECK_EQ(ibv_attach_mcast(pair.b->qp, &group, 0), 0);
    receive(pair.b, 0, GRH + LENGTH);
    if (spec)
        fault("%s", spec);
    CHECK_EQ(post_and_poll(pair.a, work_for(pair.a, IBV_WR_SEND, LENGTH)), IBV_WC_SUCCESS);
    bool received = !is_empty(pair.b->cq);
    CHECK_EQ(ibv_detach_mcast(pair.b->qp, &group, 0), 0);
    return received;
}

TEST(multicast_meets_the_same_router)
{
    CHECK(is_received((struct flow){NEAR, NEXT, "10.1.0.1", "239.1.1.1", V2, 1}, NULL));
    CHECK(is_received((struct flow){NEAR, NEXT, "10.1.0.1", "224.0.0.9", V2, 1}, NULL));
    CHECK(is_received((struct flow){NEAR, FAR, "10.1.0.1", "239.1.1.1", V2, 2}, NULL));
    CHECK(is_received((struct flow){NEAR, FAR, "fd01::1", "ff0e::9", V2, 2}, NULL));
    CHECK(!is_received((struct flow){NEAR, FAR, "10.1.0.1", "239.1.1.1", V2, 1}, NULL));
    CHECK(!is_received((struct flow){NEAR, FAR, "fd01::1", "ff0e::9", V1, 64}, NULL));
    CHECK(!is_received((struct flow){NEAR, FAR, "10.1.0.1", "224.0.0.9", V2, 64}, NULL));
    CHECK(!is_received((struct flow){NEAR, FAR, "fd01::1", "ff02::9", V2, 64}, NULL));
    CHECK(!is_received((struct flow){RACK3, NEAR, "10.3.0.1", "239.1.1.1", V2, 64}, NULL));
}

TEST(multicast_from_a_gid_that_has_moved_is_dropped)
{
    struct flow flow = {NEAR, NEXT, "10.1.0.1", "239.1.1.1", V2, 64};
    CHECK(!is_received(flow, "gid-move near:1"));
    EXPLAINS("names a hole in the table");
    CHECK(is_received(flow, NULL));
}

TEST(a_derived_lid_is_aligned_and_avoids_those_given)
{
    CHECK_EQ(device_open(LMC2)->port.lid, 8);
    CHECK_EQ(device_open(LMC2)->port.lmc, 2);
    CHECK_EQ(device_open(LMC1)->port.lid, 12);
    CHECK_EQ(be64toh(device_open(LMC1)->address.grh.dgid.global.subnet_prefix), 0xfec0000000000007);
    CHECK_EQ(be64toh(device_open(TWIN)->address.grh.dgid.global.subnet_prefix), 0xfe80000000000000);
}

TEST(a_datagram_tells_which_lids_it_used)
{
    struct pair pair = pair_between(LMC1, LMC2, IBV_QPT_UD);
    pair.a->attr.ah_attr.dlid += 3;
    pair.a->attr.ah_attr.src_path_bits = 3; /* its LMC leaves one bit of these */
    pair_start(pair);
    receive(pair.b, 0, GRH + LENGTH);
    CHECK_EQ(post_and_poll(pair.a, work_for(pair.a, IBV_WR_SEND, LENGTH)), IBV_WC_SUCCESS);
    struct ibv_wc wc = expect(pair.b, IBV_WC_SUCCESS);
    CHECK_EQ(wc.slid, 13);
    CHECK_EQ(wc.dlid_path_bits, 3);

    pair.b->ah = fixture_keep(OBJECT_AH, ibv_create_ah_from_wc(pair.b->device->pd, &wc, NULL, 1));
    receive(pair.a, 0, GRH + LENGTH);
    CHECK_EQ(post_and_poll(pair.b, work_for(pair.b, IBV_WR_SEND, LENGTH)), IBV_WC_SUCCESS);
    wc = expect(pair.a, IBV_WC_SUCCESS);
    CHECK_EQ(wc.slid, 11);
    CHECK_EQ(wc.dlid_path_bits, 1);
}

TEST(connected_ends_must_agree_on_their_lids)
{
    struct pair pair = pair_between(LMC1, LMC2, IBV_QPT_RC);
    pair.a->attr.ah_attr.dlid += 2;
    pair.b->attr.ah_attr.src_path_bits = 2;
    pair_start(pair);
    exchange(pair.a, pair.b, LENGTH);

    pair = pair_between(LMC1, LMC2, IBV_QPT_RC);
    pair.a->attr.ah_attr.dlid += 2;
    times_out(pair, "src_path_bits");

    pair = pair_between(LMC2, LMC1, IBV_QPT_RC);
    pair.a->attr.ah_attr.dlid += 2;
    times_out(pair, "no port has the destination LID");
}

TEST(a_lid_counts_on_its_own_network)
{
    times_out(pair_between(LMC1, TWIN, IBV_QPT_RC), "the address leads to node/lmc2:1");
}

TEST(a_path_record_has_the_first_lids_and_the_slower_rate)
{
    struct sockaddr_in from = {.sin_family = AF_INET}, to = from;
    struct rdma_cm_id *id;
    inet_pton(AF_INET, "10.9.0.1", &from.sin_addr);
    inet_pton(AF_INET, "10.9.0.2", &to.sin_addr);
    CHECK(rdma_create_id(NULL, &id, NULL, RDMA_PS_TCP) == 0);
    CHECK(rdma_resolve_addr(id, (struct sockaddr *)&from, (struct sockaddr *)&to, 2000) == 0);
    CHECK(rdma_resolve_route(id, 2000) == 0);
    struct ibv_sa_path_rec path = *id->route.path_rec;
    rdma_destroy_id(id);
    CHECK_EQ(be16toh(path.slid), 12);
    CHECK_EQ(be16toh(path.dlid), 8);
    CHECK_EQ(path.rate, IBV_RATE_56_GBPS);
}

TEST(of_two_interfaces_with_an_address_ipv4_binds_to_the_last_and_ipv6_to_the_first)
{
    struct sockaddr_in v4 = {.sin_family = AF_INET};
    struct sockaddr_in6 v6 = {.sin6_family = AF_INET6};
    struct rdma_cm_id *id;
    inet_pton(AF_INET, "10.4.0.1", &v4.sin_addr);
    inet_pton(AF_INET6, "fd04::1", &v6.sin6_addr);
    CHECK(rdma_create_id(NULL, &id, NULL, RDMA_PS_TCP) == 0);
    FAILS_ERRNO(rdma_bind_addr(id, (struct sockaddr *)&v4), ENODEV); /* tun0 is on no card */
    CHECK(rdma_bind_addr(id, (struct sockaddr *)&v6) == 0);
    CHECK_STR(id->verbs->device->name, "rack4");
    rdma_destroy_id(id);
}

static struct ibv_sa_path_rec path_between(unsigned from, unsigned to)
{
    struct sockaddr_ib ends[2];
    struct rdma_cm_id *id;
    for (int i = 0; i < 2; i++) {
        ends[i] = (struct sockaddr_ib){.sib_family = AF_IB, .sib_pkey = 0xffff};
        memcpy(&ends[i].sib_addr, &device_open(i ? to : from)->address.grh.dgid, 16);
    }
    CHECK(rdma_create_id(NULL, &id, NULL, RDMA_PS_TCP) == 0);
    CHECK(rdma_resolve_addr(id, (void *)&ends[0], (void *)&ends[1], 2000) == 0);
    CHECK(rdma_resolve_route(id, 2000) == 0);
    struct ibv_sa_path_rec path = *id->route.path_rec;
    rdma_destroy_id(id);
    return path;
}

static void follow_path(struct end *end, struct ibv_sa_path_rec path)
{
    end->attr.pkey_index = 1;
    end->attr.ah_attr =
        (struct ibv_ah_attr){.grh = {.dgid = path.dgid, .hop_limit = path.hop_limit},
                             .dlid = be16toh(path.dlid),
                             .is_global = true,
                             .port_num = 1};
}

static struct pair pair_across_the_router(void)
{
    struct pair pair = pair_between(EAST, WEST, IBV_QPT_RC);
    follow_path(pair.a, path_between(EAST, WEST));
    follow_path(pair.b, path_between(WEST, EAST));
    return pair;
}

TEST(a_path_record_leads_to_another_subnet_by_the_routers_lid)
{
    struct ibv_sa_path_rec path = path_between(EAST, WEST);
    CHECK(be16toh(path.dlid) != device_open(WEST)->port.lid);
    CHECK(path.dgid.global.subnet_prefix != path.sgid.global.subnet_prefix);
    CHECK_EQ(path.hop_limit, 255);
    CHECK_EQ(path_between(EAST, EAST).hop_limit, 0);
    struct pair pair = pair_start(pair_across_the_router());
    exchange(pair.a, pair.b, LENGTH);
}

TEST(an_infiniband_router_needs_its_lid_a_grh_and_a_hop_to_spare)
{
    struct pair pair = pair_across_the_router();
    pair.a->attr.ah_attr.dlid = device_open(WEST)->port.lid;
    times_out(pair, "send to the router's");

    pair = pair_across_the_router();
    pair.a->attr.ah_attr.is_global = false;
    times_out(pair, "set is_global");

    pair = pair_across_the_router();
    pair.b->attr.ah_attr.grh.hop_limit = 1;
    times_out(pair, "raise grh.hop_limit");

    pair = pair_across_the_router();
    pair.a->attr.ah_attr.grh.dgid = device_open(LMC1)->address.grh.dgid;
    times_out(pair, "different networks");
}
