/*
 * What binding.py does from Python, with the same loops and the same kinds of memory.
 *
 * usage: verbena run -n 2 -- bench_binding TIME_MS round-trip|pages SIZE
 */
#include "harness.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
#include <verbena.h>

enum {
    PAGES = 100000,
    REGION_BYTES = 8 << 20, /* The pages reuse its places, so that slow memory hides nothing. */
    STEP_HERE = 4099,       /* Both are odd, so each place here has one place there. */
    STEP_THERE = 2731,
    HUGE_PAGES_FROM = 4 << 20 /* as in NumPy */
};

static vb_ctx *ctx;
static vb_group *group;
static vb_ep *ep;
static int rank;
static uint64_t *out, *in;
static vb_mem *mem;
static vb_piece *pieces;
static uint8_t key[VB_KEY_MAX];

static void must(int rc)
{
    if (rc < 0)
        harness_fail("Verbena", vb_error());
}

static uint64_t max_over_ranks(uint64_t ns)
{
    must(vb_all_reduce(group, &ns, &ns, 1, VB_UINT64, VB_MAX, NULL));
    return ns;
}

static void *allocate(size_t size)
{
    char *bytes = malloc(size);
    if (!bytes)
        harness_fail("malloc", "out of memory");
    size_t skipped = -(uintptr_t)bytes % (size_t)sysconf(_SC_PAGESIZE);
    if (size >= HUGE_PAGES_FROM)
        madvise(bytes + skipped, size - skipped, MADV_HUGEPAGE);
    return memset(bytes, 0, size);
}

static void count_up(uint64_t *words, size_t size)
{
    for (size_t i = 0; i < size / sizeof *words; i++)
        words[i] = i + 1;
}

static void ask(size_t size, uint64_t iters)
{
    for (size_t len; iters--;) {
        must(vb_send(ep, out, size, NULL));
        must(vb_recv(ep, in, size, &len, NULL));
    }
}

static void answer(size_t size, uint64_t iters)
{
    for (size_t len; iters--;) {
        must(vb_recv(ep, in, size, &len, NULL));
        must(vb_send(ep, in, size, NULL));
    }
}

static void measure_round_trips(size_t size, uint64_t time_ms)
{
    count_up(out = allocate(size), size);
    in = allocate(size);
    harness_measure(
        &(struct harness){"round-trip", size, rank ? answer : ask, max_over_ranks, !rank, 1},
        time_ms);
    if (memcmp(in, out, size) != 0)
        harness_fail("round-trip", "the message has changed");
}

static void put_pages(size_t size, uint64_t iters)
{
    (void)size;
    while (rank == 0 && iters--) {
        must(vb_put_list(ep, pieces, PAGES, key, VB_OP(.mem = mem)));
        must(vb_flush(ep, NULL));
    }
}

static void measure_pages(size_t size, uint64_t time_ms)
{
    must(vb_mem_alloc(ctx, REGION_BYTES, VB_MEM_OPTIONS(.flags = VB_MEM_PUT), &mem));
    uint64_t *region = vb_mem_base(mem);
    size_t key_len, places = REGION_BYTES / size, words = size / sizeof *region;
    const void *own = vb_mem_key(mem, &key_len);
    must(rank ? vb_send(ep, own, key_len, NULL) : vb_recv(ep, key, sizeof key, NULL, NULL));
    if (rank == 0)
        count_up(region, REGION_BYTES);
    pieces = allocate(PAGES * sizeof *pieces);
    for (size_t i = 0; i < PAGES; i++)
        pieces[i] = (vb_piece){region + i * STEP_HERE % places * words,
                               i * STEP_THERE % places * size, size};
    harness_measure(&(struct harness){"pages", size, put_pages, max_over_ranks, !rank, 1}, time_ms);
    for (size_t i = 0; rank && i < places * words && i < PAGES * words; i++) {
        const vb_piece *piece = &pieces[i / words];
        if (region[piece->offset / sizeof *region + i % words] !=
            (uint64_t *)piece->local - region + i % words + 1)
            harness_fail("pages", "a page has not arrived");
    }
}

int main(int argc, char **argv)
{
    if (argc != 4)
        harness_fail("usage", "TIME_MS round-trip|pages SIZE");
    must(vb_open(NULL, &ctx));
    must(vb_group_join(ctx, NULL, &group));
    rank = vb_group_rank(group);
    must(vb_group_ep(group, !rank, &ep));
    (strcmp(argv[2], "pages") == 0 ? measure_pages : measure_round_trips)(
        strtoull(argv[3], NULL, 10), strtoull(argv[1], NULL, 10));
    must(vb_close(ctx));
    return 0;
}
