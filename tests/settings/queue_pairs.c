/* Each setting reaches the verbs, at both ends and under each method. It runs on hosts.yaml. */
#include "recovery/posts.h"
#include "support/support.h"

#include <dlfcn.h>
#include <infiniband/verbs.h>
#include <stdatomic.h>

#undef ibv_reg_mr_iova2

enum {
    ANY = -1,
    BYTES = 256 * KIB
};

struct expected {
    int traffic_class, service_level, pkey, ack_timeout, mtu;
};

static struct expected expected = {ANY, ANY, ANY, ANY, ANY};
static atomic_uint paths, timeouts, partitions, datagrams, relaxed_regions, relaxed_put_regions;

static void expect(const char *what, int value, int wanted)
{
    if (wanted != ANY && value != wanted)
        FAIL("by %s, %s is %d, not %d", getenv("VERBENA_METHODS"), what, value, wanted);
}

static void check_vector(const struct ibv_ah_attr *vector)
{
    expect("the traffic class", vector->grh.traffic_class, expected.traffic_class);
    expect("the service level", vector->sl, expected.service_level);
}

/* A datagram queue pair may wait in any partition, for whoever calls. */
__attribute__((visibility("default"))) int ibv_modify_qp(struct ibv_qp *qp,
                                                         struct ibv_qp_attr *attr, int mask)
{
    int (*modify)(struct ibv_qp *, struct ibv_qp_attr *, int) = dlsym(RTLD_NEXT, "ibv_modify_qp");
    if (mask & IBV_QP_AV) {
        check_vector(&attr->ah_attr);
        expect("the MTU", 128 << attr->path_mtu, expected.mtu);
        paths++;
    }
    if (mask & IBV_QP_TIMEOUT) {
        expect("the ACK timeout", attr->timeout, expected.ack_timeout);
        timeouts++;
    }
    if (mask & IBV_QP_PKEY_INDEX && qp->qp_type != IBV_QPT_UD) {
        __be16 pkey;
        CHECK_EQ(ibv_query_pkey(qp->context, 1, attr->pkey_index, &pkey), 0);
        expect("the P_Key", be16toh(pkey), expected.pkey);
        partitions++;
    }
    return modify(qp, attr, mask);
}

/* A handle may serve only to look up a neighbour, so it is checked when it is sent with. */
static struct {
    pthread_mutex_t lock;
    struct ibv_ah *handles[256];
    struct ibv_ah_attr vectors[256];
    unsigned count;
} created = {.lock = PTHREAD_MUTEX_INITIALIZER};

__attribute__((visibility("default"))) struct ibv_ah *ibv_create_ah(struct ibv_pd *pd,
                                                                    struct ibv_ah_attr *attr)
{
    struct ibv_ah *(*create)(struct ibv_pd *, struct ibv_ah_attr *) =
        dlsym(RTLD_NEXT, "ibv_create_ah");
    struct ibv_ah *handle = create(pd, attr);
    pthread_mutex_lock(&created.lock);
    CHECK(created.count < COUNT(created.handles));
    created.handles[created.count] = handle;
    created.vectors[created.count++] = *attr;
    pthread_mutex_unlock(&created.lock);
    return handle;
}

/* Keep-alives must not be dropped any sooner than data. */
static int check_datagram(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad)
{
    if (qp->qp_type == IBV_QPT_UD) {
        pthread_mutex_lock(&created.lock);
        unsigned i = created.count - 1;
        while (created.handles[i] != wr->wr.ud.ah)
            i--;
        check_vector(&created.vectors[i]);
        pthread_mutex_unlock(&created.lock);
        datagrams++;
    }
    return real_post_send(qp, wr, bad);
}

SETUP(watch_datagrams)
{
    post_hook = check_datagram;
}

__attribute__((visibility("default"))) struct ibv_mr *
ibv_reg_mr_iova2(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova, unsigned access)
{
    struct ibv_mr *(*reg)(struct ibv_pd *, void *, size_t, uint64_t, unsigned) =
        dlsym(RTLD_NEXT, "ibv_reg_mr_iova2");
    if (access & IBV_ACCESS_RELAXED_ORDERING)
        ++*(access & IBV_ACCESS_REMOTE_WRITE ? &relaxed_put_regions : &relaxed_regions);
    return reg(pd, addr, length, iova, access);
}

static void receive_expectations(void)
{
    int *fields[] = {&expected.traffic_class, &expected.service_level, &expected.pkey,
                     &expected.ack_timeout, &expected.mtu};
    for (size_t i = 0; i < COUNT(fields); i++)
        *fields[i] = (int)peer_recv(parent);
}

static void send_expectations(struct peer *peer, struct expected wanted)
{
    int fields[] = {wanted.traffic_class, wanted.service_level, wanted.pkey, wanted.ack_timeout,
                    wanted.mtu};
    for (size_t i = 0; i < COUNT(fields); i++)
        peer_send(peer, fields[i]);
}

static void check_rails(vb_ep *ep)
{
    CHECK(paths && timeouts && partitions && datagrams && info_of(ep)->rails);
    for (const vb_rail *rail = info_of(ep)->rails; rail; rail = rail->next) {
        expect("a rail's traffic class", (int)rail->traffic_class, expected.traffic_class);
        expect("a rail's service level", (int)rail->service_level, expected.service_level);
        expect("a rail's P_Key", (int)rail->pkey, expected.pkey);
        expect("a rail's ACK timeout", (int)rail->ack_timeout, expected.ack_timeout);
        expect("a rail's MTU", (int)rail->mtu, expected.mtu);
    }
}

ROLE(checking_server)
{
    receive_expectations();
    struct end end = serve(NULL);
    FAILS(echo(end.ep), VB_ECLOSED);
    check_rails(end.ep);
    OK(vb_close(end.ctx));
}

ROLE(checking_client)
{
    vb_ctx *ctx;
    vb_ep *ep;
    receive_expectations();
    OK(vb_open(NULL, &ctx));
    OK(vb_connect(ctx, target_of(getenv("TEST_SERVER"), peer_recv(parent)), NULL, &ep));
    expect_echo(ep, LARGE_BYTES, 1);
    check_rails(ep);
    OK(vb_close(ctx));
}

static void set(const char *variable, const char *text)
{
    OK(setenv(variable, text, 1));
}

static void connect_by_each_method(const char *client_host, const char *server_host,
                                   struct expected wanted)
{
    static const char *const methods[] = {"rdmacm", "oob", "xoob", "udcm"};
    set("TEST_SERVER", server_host);
    for (size_t i = 0; i < COUNT(methods); i++) {
        set("VERBENA_METHODS", methods[i]);
        struct peer *server = peer_start_on(server_host, checking_server);
        struct peer *client = peer_start_on(client_host, checking_client);
        send_expectations(server, wanted);
        send_expectations(client, wanted);
        peer_send(client, peer_recv(server));
        peer_join(client);
        peer_join(server);
    }
}

TEST(with_nothing_set_roce_uses_the_administrators_class)
{
    connect_by_each_method("tuned-a", "tuned-b", (struct expected){106, ANY, 0xffff, 18, 1024});
}

TEST(class_zero_overrides_the_administrators)
{
    set("VERBENA_TRAFFIC_CLASS", "0");
    connect_by_each_method("tuned-a", "tuned-b", (struct expected){0, ANY, 0xffff, 18, 1024});
}

TEST(the_settings_reach_roces_queue_pairs)
{
    set("VERBENA_TRAFFIC_CLASS", "98");
    set("VERBENA_SERVICE_LEVEL", "5");
    set("VERBENA_ACK_TIMEOUT", "21");
    set("VERBENA_MTU", "2048");
    connect_by_each_method("roce-a", "roce-b", (struct expected){98, 5, 0xffff, 21, 2048});
}

TEST(the_settings_reach_infinibands_queue_pairs)
{
    set("VERBENA_SERVICE_LEVEL", "3");
    set("VERBENA_PKEY", "0x5");
    set("VERBENA_TIMEOUT_MS", "1min");
    set("VERBENA_MTU", "512");
    connect_by_each_method("ib-a", "ib-b", (struct expected){ANY, 3, 0x8005, 20, 512});
}

TEST(a_partition_needs_no_interface)
{
    set("VERBENA_PKEY", "0x8001");
    connect_by_each_method("ib-a", "ib-b", (struct expected){ANY, ANY, 0x8001, 18, 4096});
}

TEST(options_reach_the_queue_pairs_and_override_the_variables)
{
    struct pair pair;
    const vb_options *in_force;
    set("VERBENA_TRAFFIC_CLASS", "98");
    set("VERBENA_SERVICE_LEVEL", "5");
    set("VERBENA_PORTS", "mlx5_0");
    expected = (struct expected){104, 0, 0xffff, 16, 256};
    pair_connect_with(&pair,
                      (struct pair_options){.context = VB_OPTIONS(.traffic_class = 104,
                                                                  .service_level = VB_GIVEN(0),
                                                                  .ack_timeout = 16, .mtu = 256)});
    expect_working(&pair);
    check_rails(pair.client.ep);
    set("VERBENA_PORTS", "changed");
    OK(vb_ctx_query(pair.client.ctx, &in_force));
    CHECK_STR(in_force->ports, "mlx5_0");
    CHECK_EQ(in_force->traffic_class, 104);
    CHECK_EQ(in_force->service_level, VB_GIVEN(0));
    CHECK_EQ(in_force->pkey, 0);
    FAILS(vb_ctx_query(pair.client.ctx, NULL), VB_EINVAL);
    pair_close(&pair);
}

static void expect_relaxed(const vb_options *options, bool is_private_relaxed, bool is_put_relaxed)
{
    vb_ctx *ctx;
    relaxed_regions = relaxed_put_regions = 0;
    OK(vb_open(options, &ctx));
    region_alloc(ctx, KIB, 0);
    region_alloc(ctx, KIB, VB_MEM_PUT);
    CHECK_EQ(relaxed_regions > 0, is_private_relaxed);
    CHECK_EQ(relaxed_put_regions > 0, is_put_relaxed);
    OK(vb_close(ctx));
}

TEST(relaxed_ordering_reaches_the_registrations)
{
    expect_relaxed(NULL, true, false);
    set("VERBENA_RELAXED_ORDERING", "Yes");
    expect_relaxed(NULL, true, true);
    expect_relaxed(VB_OPTIONS(.relaxed_ordering = VB_GIVEN(0)), false, false);
    set("VERBENA_RELAXED_ORDERING", "off");
    expect_relaxed(NULL, false, false);
}

ROLE(owner_of_a_region)
{
    struct end end = serve(NULL);
    send_key(end.ep, region_alloc(end.ctx, BYTES, VB_MEM_GET).mem);
    FAILS(echo(end.ep), VB_ECLOSED);
    OK(vb_close(end.ctx));
}

static unsigned count_rails(vb_ep *ep)
{
    unsigned count = 0;
    for (const vb_rail *rail = info_of(ep)->rails; rail; rail = rail->next)
        count++;
    return count;
}

static void expect_rails(uint32_t limit, unsigned count)
{
    uint8_t key[VB_KEY_MAX];
    struct peer *owner = peer_start_on("roce-b", owner_of_a_region);
    struct end end = dial(owner, VB_OPTIONS(.rails = limit, .stripe_bytes = 16 * KIB));
    struct region local = region_alloc(end.ctx, BYTES, 0);
    recv_key(end.ep, key);
    for (int rounds = 0; rounds < 5; rounds += count_rails(end.ep) >= count) {
        OK(vb_get(end.ep, local.bytes, BYTES, key, 0, VB_OP(.mem = local.mem)));
        expect_no_event(&end);
    }
    CHECK_EQ(count_rails(end.ep), count);
    OK(vb_close(end.ctx));
    peer_join(owner);
}

TEST(an_endpoint_uses_no_more_rails_than_either_end_allows)
{
    expect_rails(0, 3);
    expect_rails(1, 1);
    expect_rails(2, 2);
    set("VERBENA_RAILS", "1");
    expect_rails(3, 1);
}
