/*
 * A burst of async puts from rank 0 to rank 1, timed from the first call until the flush returns.
 * So the time includes the round trip that confirms the last put.
 *
 * usage: verbena run --slow-motion N -n 2 -- bench_put_burst PUTS SIZE registered|unregistered
 * RAILS
 */
#include "harness.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <verbena.h>

enum {
    ROUNDS = 3,
    WARM_UPS_MAX = 20
};

static vb_ep *ep;
static size_t count, size;
static uint8_t *bytes, key[VB_KEY_MAX];

static void must(int rc)
{
    if (rc < 0)
        harness_fail("verbena", vb_error());
}

static uint64_t burst_ns(vb_mem *mem, uint8_t value)
{
    const vb_op *op = VB_OP(.flags = VB_ASYNC | VB_QUIET, .mem = mem);
    memset(bytes, value, count * size);
    uint64_t start_ns = meter_now_ns();
    for (size_t at = 0; at < count * size; at += size)
        must(vb_put(ep, bytes + at, size, key, at, op));
    must(vb_flush(ep, NULL));
    return meter_now_ns() - start_ns;
}

static unsigned rails_up(void)
{
    const vb_ep_info *info;
    must(vb_ep_query(ep, &info));
    unsigned count_up = 0;
    for (const vb_rail *rail = info->rails; rail; rail = rail->next)
        count_up++;
    return count_up;
}

static int compare(const void *a, const void *b)
{
    return (*(const uint64_t *)a > *(const uint64_t *)b) -
           (*(const uint64_t *)a < *(const uint64_t *)b);
}

/* The first bursts bring up the further rails. */
static void measure(vb_mem *mem, unsigned rails, double slowdown)
{
    uint64_t times_ns[ROUNDS];
    must(vb_recv(ep, key, sizeof key, NULL, NULL));
    for (int i = 0; burst_ns(mem, 0) && rails_up() < rails; i++)
        if (i == WARM_UPS_MAX)
            harness_fail("verbena", "not all rails have come up");
    for (int i = 0; i < ROUNDS; i++)
        times_ns[i] = burst_ns(mem, i + 1);
    must(vb_send(ep, NULL, 0, NULL));
    qsort(times_ns, ROUNDS, sizeof *times_ns, compare);
    uint64_t median_ns = times_ns[ROUNDS / 2];
    printf("bytes_per_s:%u %.0f\n", rails,
           (double)(count * size) * NS_PER_S * slowdown / (double)median_ns);
}

static void be_target(vb_mem *mem)
{
    size_t len;
    const void *own = vb_mem_key(mem, &len);
    must(vb_send(ep, own, len, NULL));
    must(vb_recv(ep, NULL, 0, NULL, NULL));
    for (const uint8_t *at = vb_mem_base(mem), *end = at + count * size; at < end; at++)
        if (*at != ROUNDS)
            harness_fail("verbena", "a put has not arrived");
}

int main(int argc, char **argv)
{
    const char *slowdown = getenv("VERBENA_SLOW_MOTION");
    if (argc != 5 || !slowdown)
        harness_fail("usage", "in slow motion, PUTS SIZE registered|unregistered RAILS");
    count = strtoull(argv[1], NULL, 10);
    size = strtoull(argv[2], NULL, 10);
    bool is_registered = strcmp(argv[3], "registered") == 0;
    vb_ctx *ctx;
    vb_group *group;
    vb_mem *mem;
    must(vb_open(NULL, &ctx));
    must(vb_group_join(ctx, NULL, &group));
    int rank = vb_group_rank(group);
    must(vb_group_ep(group, !rank, &ep));
    must(vb_mem_alloc(ctx, count * size, VB_MEM_OPTIONS(.flags = VB_MEM_PUT), &mem));
    bytes = is_registered ? vb_mem_base(mem) : harness_memory(count * size);
    if (rank)
        be_target(mem);
    else
        measure(is_registered ? mem : NULL, strtoul(argv[4], NULL, 10), strtod(slowdown, NULL));
    must(vb_close(ctx));
    return 0;
}
