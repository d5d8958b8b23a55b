/* The loops of binding.py in C, with a context of their own. It calls them through ctypes. */
#include "harness.h"

#include <stdbool.h>
#include <stdlib.h>
#include <verbena.h>

enum {
    PAGES = 100000,
    REGION_BYTES = 2 << 20, /* The pages reuse its places, so that slow memory hides nothing. */
    STEP_HERE = 4099,       /* Both are odd, so each place here has one place there. */
    STEP_THERE = 2731
};

static vb_ctx *ctx;
static vb_group *group;
static vb_ep *ep;
static int rank;
static vb_mem *mem;
static vb_piece *pieces;
static uint8_t key[VB_KEY_MAX];

VB_API void join(void);
VB_API void round_trips(const void *out, void *in, size_t size, uint64_t iters);
VB_API void prepare_pages(size_t size);
VB_API void put_pages(uint64_t iters);
VB_API bool have_pages_arrived(size_t size);
VB_API void leave(void);

static void must(int rc)
{
    if (rc < 0)
        harness_fail("Verbena", vb_error());
}

void join(void)
{
    must(vb_open(NULL, &ctx));
    must(vb_group_join(ctx, NULL, &group));
    rank = vb_group_rank(group);
    must(vb_group_ep(group, !rank, &ep));
}

void round_trips(const void *out, void *in, size_t size, uint64_t iters)
{
    for (size_t len; iters--;) {
        if (rank == 0)
            must(vb_send(ep, out, size, NULL));
        must(vb_recv(ep, in, size, &len, NULL));
        if (rank == 1)
            must(vb_send(ep, in, size, NULL));
    }
}

void prepare_pages(size_t size)
{
    must(vb_mem_alloc(ctx, REGION_BYTES, VB_MEM_OPTIONS(.flags = VB_MEM_PUT), &mem));
    uint64_t *region = vb_mem_base(mem);
    size_t key_len, places = REGION_BYTES / size, words = size / sizeof *region;
    const void *own = vb_mem_key(mem, &key_len);
    must(rank ? vb_send(ep, own, key_len, NULL) : vb_recv(ep, key, sizeof key, NULL, NULL));
    for (size_t i = 0; rank == 0 && i < REGION_BYTES / sizeof *region; i++)
        region[i] = i + 1;
    if (!(pieces = malloc(PAGES * sizeof *pieces)))
        harness_fail("malloc", "out of memory");
    for (size_t i = 0; i < PAGES; i++)
        pieces[i] = (vb_piece){region + i * STEP_HERE % places * words,
                               i * STEP_THERE % places * size, size};
}

void put_pages(uint64_t iters)
{
    while (rank == 0 && iters--) {
        must(vb_put_list(ep, pieces, PAGES, key, VB_OP(.mem = mem)));
        must(vb_flush(ep, NULL));
    }
}

bool have_pages_arrived(size_t size)
{
    const uint64_t *region = vb_mem_base(mem);
    size_t places = REGION_BYTES / size, words = size / sizeof *region;
    for (size_t i = 0; rank && i < places * words && i < PAGES * words; i++) {
        const vb_piece *piece = &pieces[i / words];
        if (region[piece->offset / sizeof *region + i % words] !=
            (uint64_t *)piece->local - region + i % words + 1)
            return false;
    }
    return true;
}

void leave(void)
{
    free(pieces);
    must(vb_close(ctx));
}
