/*
 * The time of one long message between two ranks that share a clock, as virtual hosts do. It runs
 * from the start of the send until both calls have returned, once the rails are up.
 *
 * usage: bench_long_message RAILS registered|unregistered SIZE    (prints the nanoseconds)
 */
#include "harness.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <verbena.h>

enum {
    WARM_UP_BYTES = 4 << 20,
    WARM_UPS_MAX = 100
};

static vb_group *group;
static vb_ep *ep;
static vb_mem *mem;
static uint64_t *words;

static void must(int rc)
{
    if (rc < 0)
        harness_fail("verbena", vb_error());
}

/* Both ranks' values, by rank. */
static const uint64_t *swap(uint64_t value)
{
    static uint64_t values[2];
    must(vb_all_gather(group, &value, values, sizeof value, NULL));
    return values;
}

static void transfer(size_t size)
{
    must(vb_group_rank(group) ? vb_recv(ep, words, size, NULL, VB_OP(.mem = mem))
                              : vb_send(ep, words, size, VB_OP(.mem = mem)));
}

static bool both_have(uint64_t rails)
{
    const vb_ep_info *info;
    uint64_t count = 0;
    must(vb_ep_query(ep, &info));
    for (const vb_rail *rail = info->rails; rail; rail = rail->next)
        count++;
    const uint64_t *counts = swap(count);
    return counts[0] == rails && counts[1] == rails;
}

int main(int argc, char **argv)
{
    size_t size = argc == 4 ? strtoull(argv[3], NULL, 10) : 0;
    if (size < WARM_UP_BYTES)
        harness_fail("usage", "RAILS registered|unregistered SIZE, of 4 MiB or more");
    vb_ctx *ctx;
    must(vb_open(NULL, &ctx));
    must(vb_group_join(ctx, NULL, &group));
    int rank = vb_group_rank(group);
    must(vb_group_ep(group, !rank, &ep));
    words = harness_memory(size);
    if (!strcmp(argv[2], "registered"))
        must(vb_mem_register(ctx, words, size, NULL, &mem));
    for (int i = 0; !i || !both_have(strtoull(argv[1], NULL, 10)); i++) {
        if (i == WARM_UPS_MAX)
            harness_fail("verbena", "the rails did not come up");
        transfer(WARM_UP_BYTES);
    }

    for (size_t i = 0; i < size / sizeof *words && !rank; i++)
        words[i] = i;
    /* A rank that is blocked in another call would take the message into the library's memory. */
    must(rank ? vb_send(ep, "", 0, NULL) : vb_recv(ep, NULL, 0, NULL, NULL));
    uint64_t start_ns = meter_now_ns();
    transfer(size);
    const uint64_t *ends = swap(meter_now_ns());
    if (!rank)
        printf("%" PRIu64 "\n", (ends[0] > ends[1] ? ends[0] : ends[1]) - start_ns);
    for (size_t i = 0; i < size / sizeof *words; i++)
        if (words[i] != i)
            harness_fail("verbena", "the data did not arrive");
    must(vb_close(ctx));
    return 0;
}
