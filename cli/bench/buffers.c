/* The memory that a benchmark sends from and receives into. */
#include "bench/bench.h"
#include "bench/must.h"
#include "bench/payload.h"

#include <string.h>
#include <sys/mman.h>

enum {
    ALIGNMENT = 4096,
    INLINE_BYTES = 256,        /* shorter messages are sent without vb_op.mem */
    VERIFIED_BYTES = 64 << 10, /* messages in flight must differ, so each needs its own slot */
    VERIFIED_SLOTS = 512,
    LIST_BYTES = 1 << 20,
    LIST_PIECES = 1024
};

static uint64_t count_slots(const struct bench *bench)
{
    bool is_list = bench->plan->pattern->is_list;
    uint64_t slots = (is_list ? LIST_BYTES : VERIFIED_BYTES) / (bench->size ? bench->size : 1);
    uint64_t most = is_list ? LIST_PIECES : bench->plan->verify ? VERIFIED_SLOTS : 1;
    return !slots ? 1 : slots < most ? slots : most;
}

static size_t part_bytes(const struct bench *bench, bool per_rank)
{
    size_t bytes = bench->size * (per_rank ? (uint64_t)bench->team->size : bench->slots);
    return ((bytes ? bytes : 1) + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
}

static int make_region(struct bench *bench)
{
    vb_ctx *ctx = bench->team->ctx;
    uint32_t access = bench->is_initiator ? 0 : bench->plan->pattern->access;
    const vb_mem_options *options = VB_MEM_OPTIONS(.flags = access);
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
    if (bench->memory == MEMORY_UNREGISTERED && !access)
        return 0;
    return vb_mem_register(ctx, bench->out, bench->region_bytes, options, &bench->region);
}

static void exchange_key(struct bench *bench)
{
    size_t len;
    vb_ep *ep = bench->peers->ep;
    if (bench->is_initiator) {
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
    size_t out_bytes = part_bytes(bench, plan->pattern->out_per_rank);
    bench->region_bytes = out_bytes + part_bytes(bench, plan->pattern->in_per_rank);
    bench->memory = plan->memory;
    bench->op_count = 0;

    int rc = make_region(bench);
    if (rc != VB_ELIMIT || plan->memory_is_chosen)
        must(rc);
    if (team_max(bench->team, rc < 0) || rc < 0) { /* too much to pin, for some rank */
        buffers_free(bench);
        bench->memory = MEMORY_UNREGISTERED;
        must(make_region(bench));
    }
    bool is_copied = !plan->pattern->access && size < INLINE_BYTES;
    bench->mem = bench->memory == MEMORY_UNREGISTERED || is_copied ? NULL : bench->region;
    bench->in = bench->out + out_bytes;
    /* Unwritten pages all map to the zero page, which would make copies unrealistically fast. */
    payload_fill(bench->out, out_bytes, 0);
    memset(bench->in, 0, bench->region_bytes - out_bytes);
    if (plan->pattern->access && bench->peer_count)
        exchange_key(bench);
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
