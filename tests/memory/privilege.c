/* CAP_IPC_LOCK. These tests run as root on the kernel's drivers. */
#include "spy.h"

#include <infiniband/verbs.h>
#include <sched.h>
#include <sys/resource.h>

#define LIMIT_BYTES (4 * MIB)

static void lower_the_limit(void)
{
    OK(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){LIMIT_BYTES, LIMIT_BYTES}));
}

/* What a connected pair pins shows how much room the library believes that it has. */
static size_t pinned_by_pair(struct pair *pair)
{
    const vb_host *host;
    OK(vb_discover(&host));
    pair_connect(pair);
    expect_working(pair);
    size_t bytes = use_of(host->devices->name).pinned_bytes;
    vb_host_free(host);
    return bytes;
}

static void expect_held_to_the_limit(const char *reason)
{
    struct pair pair;
    vb_mem *mem;
    CHECK_RANGE(pinned_by_pair(&pair), 1, LIMIT_BYTES);
    FAILS(vb_mem_alloc(pair.client.ctx, 2 * LIMIT_BYTES, NULL, &mem), VB_ELIMIT);
    CHECK_STR(vb_error_id(), "memlock");
    CHECK_CONTAINS(vb_error(), reason);
    pair_close(&pair);
}

static bool driver_exempts_root(void)
{
    int count;
    struct ibv_device **list = ibv_get_device_list(&count);
    CHECK(list && count);
    struct ibv_context *context = ibv_open_device(*list);
    struct ibv_pd *pd = ibv_alloc_pd(context);
    void *bytes = allocate(2 * LIMIT_BYTES);
    struct ibv_mr *mr = ibv_reg_mr(pd, bytes, 2 * LIMIT_BYTES, IBV_ACCESS_LOCAL_WRITE);
    if (mr)
        ibv_dereg_mr(mr);
    free(bytes);
    ibv_dealloc_pd(pd);
    ibv_close_device(context);
    ibv_free_device_list(list);
    return mr;
}

TEST(root_gets_full_queues_and_large_regions_if_the_driver_exempts_it)
{
    struct pair pair;
    lower_the_limit();
    if (!driver_exempts_root()) {
        expect_held_to_the_limit("CAP_IPC_LOCK does not lift it for every driver");
        return;
    }
    CHECK(pinned_by_pair(&pair) > LIMIT_BYTES);
    region_alloc(pair.client.ctx, 2 * LIMIT_BYTES, MEM_ALL);
    pair_close(&pair);
}

TEST(root_in_a_user_namespace_is_held_to_the_limit)
{
    lower_the_limit();
    OK(unshare(CLONE_NEWUSER));
    FILE *map = fopen("/proc/self/uid_map", "we");
    CHECK(map && fputs("0 0 1", map) >= 0 && fclose(map) == 0);
    expect_held_to_the_limit("outside any user namespace");
}
