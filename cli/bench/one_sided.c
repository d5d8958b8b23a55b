/*
 * The loops of put, get, their lists and atomic. Initiators access their peers' regions: puts and
 * atomics on
 * @in, gets from @out. The peer takes part only with --verify: it checks the data after each batch,
 * which uses each slot at most once.
 */
#include "bench/bench.h"
#include "bench/must.h"
#include "bench/payload.h"

#include <inttypes.h>
#include <string.h>

static inline int post_operation(const struct bench *bench, uint32_t kind, size_t at,
                                 const vb_op *op)
{
    vb_ep *ep = bench->peers->ep;
    size_t peer_in = bench->in - bench->out;
    if (kind == VB_MEM_PUT)
        return vb_put(ep, bench->out + at, bench->size, bench->peer_key, peer_in + at, op);
    if (kind == VB_MEM_GET)
        return vb_get(ep, bench->in + at, bench->size, bench->peer_key, at, op);
    return vb_fetch_add(ep, 1, (uint64_t *)(void *)(bench->in + at), bench->peer_key, peer_in, op);
}

static void batch_timed(const struct bench *bench, uint64_t count, size_t stride)
{
    const uint32_t kind = bench->plan->pattern->access;
    const vb_op *op = VB_OP(.mem = bench->mem);
    uint64_t mark_ns = meter_now_ns();
    for (uint64_t i = 0; i < count; i++) {
        must(post_operation(bench, kind, i * stride, op));
        if (kind == VB_MEM_PUT)
            must(vb_flush(bench->peers->ep, NULL));
        mark_ns = histogram_lap(bench->latencies, mark_ns);
    }
}

static void batch_pipelined(const struct bench *bench, uint64_t count, size_t stride)
{
    const uint32_t kind = bench->plan->pattern->access;
    const vb_op *op = VB_OP(.flags = VB_ASYNC | VB_QUIET | VB_MORE, .mem = bench->mem);
    for (uint64_t i = 0; i < count; i++) {
        int rc;
        while ((rc = post_operation(bench, kind, i * stride, op)) == VB_EAGAIN)
            messages_wait_for_room(bench);
        must(rc);
    }
    must(vb_flush(bench->peers->ep, NULL));
}

enum {
    LISTS_OPEN = 8 /* between flushes, since the library copies each array */
};

/* Post @count lists. Each has all slots, in descending order so that no two pieces merge. */
static void post_lists(const struct bench *bench, uint64_t count, bool is_timed)
{
    vb_ep *ep = bench->peers->ep;
    bool puts = bench->plan->pattern->access == VB_MEM_PUT;
    vb_piece *pieces = must_calloc(bench->slots, sizeof *pieces);
    for (size_t i = 0; i < bench->slots; i++) {
        size_t at = (bench->slots - 1 - i) * bench->size;
        pieces[i] = puts ? (vb_piece){bench->out + at, bench->in - bench->out + at, bench->size}
                         : (vb_piece){bench->in + at, at, bench->size};
    }
    const vb_op *op = VB_OP(.flags = is_timed ? 0 : VB_ASYNC | VB_QUIET, .mem = bench->mem);
    uint64_t mark_ns = meter_now_ns();
    for (uint64_t i = 1; i <= count; i++) {
        must((puts ? vb_put_list : vb_get_list)(ep, pieces, bench->slots, bench->peer_key, op));
        if (is_timed ? puts : i % LISTS_OPEN == 0 || i == count)
            must(vb_flush(ep, NULL));
        if (is_timed)
            mark_ns = histogram_lap(bench->latencies, mark_ns);
    }
    free(pieces);
}

static void lists_timed(const struct bench *bench, uint64_t count, size_t stride)
{
    (void)stride;
    post_lists(bench, count, true);
}

static void lists_pipelined(const struct bench *bench, uint64_t count, size_t stride)
{
    (void)stride;
    post_lists(bench, count, false);
}

static void sync_with_peer(const struct bench *bench)
{
    must(vb_send(bench->peers->ep, "", 0, NULL));
    must(vb_recv(bench->peers->ep, NULL, 0, NULL, NULL));
}

static void check_count(const struct bench *bench, size_t at, uint64_t expected)
{
    uint64_t found;
    memcpy(&found, bench->in + at, sizeof found);
    if (found != expected)
        DIE("verification failed at rank %d: the counter is %" PRIu64 ", not %" PRIu64,
            bench->team->rank, found, expected);
}

static void fill_slots(const struct bench *bench, uint64_t count)
{
    for (uint64_t i = 0; i < count; i++)
        payload_fill(bench->out + i * bench->size, bench->size,
                     payload_seed(bench->team->rank, bench->peers->rank, bench->op_count + i));
}

static void check_slots(const struct bench *bench, uint64_t count)
{
    int from = bench->peers->rank;
    for (uint64_t i = 0; i < count; i++)
        buffers_check(bench, bench->in + i * bench->size, from,
                      payload_seed(from, bench->team->rank, bench->op_count + i));
}

/* The initiator checks each fetched value, and its peer checks the final sum. */
static void check_counts(const struct bench *bench, uint64_t count)
{
    if (!bench->is_initiator)
        check_count(bench, 0, bench->op_count + count);
    for (uint64_t i = 0; bench->is_initiator && i < count; i++)
        check_count(bench, i * bench->size, bench->op_count + i);
}

typedef void batch_function(const struct bench *bench, uint64_t count, size_t stride);

static void verify_batch(struct bench *bench, batch_function *batch, uint64_t count)
{
    uint32_t kind = bench->plan->pattern->access;
    bool is_source = kind == (bench->is_initiator ? VB_MEM_PUT : VB_MEM_GET);
    if (is_source)
        fill_slots(bench, count);
    sync_with_peer(bench);
    if (bench->is_initiator)
        batch(bench, bench->plan->pattern->is_list ? 1 : count, bench->size);
    sync_with_peer(bench);
    if (kind == VB_MEM_ATOMIC)
        check_counts(bench, count);
    else if (!is_source)
        check_slots(bench, count);
    bench->op_count += count;
}

static void run_batches(struct bench *bench, batch_function *batch, uint64_t iters)
{
    if (!bench->peer_count)
        return;
    if (bench->plan->verify && bench->plan->pattern->is_list)
        for (uint64_t done = 0; done < iters; done++)
            verify_batch(bench, batch, bench->slots);
    else if (bench->plan->verify)
        for (uint64_t done = 0; done < iters; done += bench->slots)
            verify_batch(bench, batch, iters - done < bench->slots ? iters - done : bench->slots);
    else if (bench->is_initiator)
        batch(bench, iters, 0);
}

void one_sided_timed(struct bench *bench, uint64_t iters)
{
    run_batches(bench, batch_timed, iters);
}

void one_sided_pipelined(struct bench *bench, uint64_t iters)
{
    run_batches(bench, batch_pipelined, iters);
}

void one_sided_lists_timed(struct bench *bench, uint64_t iters)
{
    run_batches(bench, lists_timed, iters);
}

void one_sided_lists_pipelined(struct bench *bench, uint64_t iters)
{
    run_batches(bench, lists_pipelined, iters);
}
