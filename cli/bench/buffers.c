/* The memory that a benchmark sends from and receives into. */
#include "bench/bench.h"
#include "bench/must.h"
#include "bench/payload.h"

#include <string.h>
#include <sys/mman.h>

enum {
    ALIGNMENT = 4096,
    INLINE_BYTES = 256,        /* no program would name a region for a message this short */
    VERIFIED_BYTES = 64 << 10, /* messages in flight must differ, so each needs its own slot */
    VERIFIED_SLOTS = 512
};

static uint64_t count_slots(const struct bench *bench)
{
    uint64_t slots = VERIFIED_BYTES / (bench->size ? bench->size : 1);
    if (!bench->plan->verify || !slots)
        return 1;
    return slots < VERIFIED_SLOTS ? slots : VERIFIED_SLOTS;
}

static size_t part_bytes(const struct bench *bench, bool is_wide)
{
    size_t bytes = bench->size * (is_wide ? (uint64_t)bench->team->size : bench->slots);
    return ((bytes ? bytes : 1) + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
}

static int make_region(struct bench *bench)
{
    vb_ctx *ctx = bench->team->ctx;
    uint32_t rights = bench->leads ? 0 : bench->plan->pattern->rights;
    const vb_mem_options *options = VB_MEM_OPTIONS(.flags = rights);
    bench->region = NULL;
    bench->out = NULL;
    if (bench->memory == MEMORY_ALLOC) {
        int rc = vb_mem_alloc(ctx, bench->region_bytes, options, &bench->region);
        if (rc == 0)
            bench->out = vb_mem_base(bench->region);
        return rc;
    }
    bench->out =
        mmap(NULL, bench->region_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (bench->out == MAP_FAILED)
        DIE("cannot allocate %zu bytes of buffers; choose a smaller --size", bench->region_bytes);
    if (bench->memory == MEMORY_UNREGISTERED && !rights)
        return 0;
    return vb_mem_register(ctx, bench->out, bench->region_bytes, options, &bench->region);
}

static void pass_key(struct bench *bench)
{
    size_t len;
    vb_ep *ep = bench->peers->ep;
    if (bench->leads) {
        must(vb_recv(ep, bench->peer_key, sizeof bench->peer_key, &len, NULL));
        must(vb_key_check(bench->peer_key, len, NULL));
    } else {
        const void *key = vb_mem_key(bench->region, &len);
        must(vb_send(ep, key, len, NULL));
    }
}

void buffers_make(struct bench *bench, size_t size)
{
    const struct plan *plan = bench->plan;
    bench->size = size;
    bench->slots = count_slots(bench);
    size_t out_bytes = part_bytes(bench, plan->pattern->wide_out);
    bench->region_bytes = out_bytes + part_bytes(bench, plan->pattern->wide_in);
    bench->memory = plan->memory;
    bench->turn = 0;

    int rc = make_region(bench);
    if (rc != VB_ELIMIT || plan->memory_is_chosen)
        must(rc);
    if (team_max(bench->team, rc < 0) || rc < 0) { /* too much to pin, for some rank */
        buffers_free(bench);
        bench->memory = MEMORY_UNREGISTERED;
        must(make_region(bench));
    }
    bool is_copied = !plan->pattern->rights && size < INLINE_BYTES;
    bench->mem = bench->memory == MEMORY_UNREGISTERED || is_copied ? NULL : bench->region;
    bench->in = bench->out + out_bytes;
    /* Pages that were never written all map to one, which would flatter every copy. */
    payload_fill(bench->out, out_bytes, 0);
    memset(bench->in, 0, bench->region_bytes - out_bytes);
    if (plan->pattern->rights && bench->peer_count)
        pass_key(bench);
}

void buffers_free(struct bench *bench)
{
    must(vb_mem_free(bench->region));
    if (bench->memory != MEMORY_ALLOC)
        munmap(bench->out, bench->region_bytes);
}

void buffers_check(const struct bench *bench, const void *bytes, int from, uint64_t seed)
{
    size_t good = payload_check(bytes, bench->size, seed);
    if (good < bench->size)
        DIE("verification failed at rank %d: byte %zu of %zu from rank %d is wrong",
            bench->team->rank, good, bench->size, from);
}

void buffers_check_length(const struct bench *bench, size_t len, int from)
{
    if (len != bench->size)
        DIE("rank %d sent %zu bytes, where rank %d expected %zu", from, len, bench->team->rank,
            bench->size);
}
