/* The loops of the collective operations. */
#include "bench/all_reduce.h"
#include "bench/bench.h"
#include "bench/must.h"
#include "bench/payload.h"

typedef void collective(const struct bench *bench, int root, const vb_op *op);

static void fill_block(const struct bench *bench, int block, int to)
{
    payload_fill(bench->out + block * bench->size, bench->size,
                 payload_seed(bench->team->rank, to, bench->op_count));
}

static void check_blocks(const struct bench *bench)
{
    for (int from = 0; from < bench->team->size; from++)
        if (bench->team->group || from != bench->team->rank)
            buffers_check(bench, bench->in + from * bench->size, from,
                          payload_seed(from, bench->team->rank, bench->op_count));
}

static void broadcast(const struct bench *bench, int root, const vb_op *op)
{
    if (bench->plan->verify && root == bench->team->rank)
        fill_block(bench, 0, root);
    must(vb_broadcast(bench->team->group, bench->out, bench->size, root, op));
    if (bench->plan->verify)
        buffers_check(bench, bench->out, root, payload_seed(root, root, bench->op_count));
}

static void gather(const struct bench *bench, int root, const vb_op *op)
{
    if (bench->plan->verify)
        fill_block(bench, 0, root);
    must(vb_gather(bench->team->group, bench->out, bench->in, bench->size, root, op));
    if (bench->plan->verify && root == bench->team->rank)
        check_blocks(bench);
}

static void all_gather(const struct bench *bench, int root, const vb_op *op)
{
    if (bench->plan->verify)
        fill_block(bench, 0, root);
    must(vb_all_gather(bench->team->group, bench->out, bench->in, bench->size, op));
    for (int from = 0; bench->plan->verify && from < bench->team->size; from++)
        buffers_check(bench, bench->in + from * bench->size, from,
                      payload_seed(from, root, bench->op_count));
}

/* All-to-all for a client and a listener, which have no group. Both ends may send first. */
static void swap_blocks(const struct bench *bench, const vb_op *op)
{
    vb_ep *ep = bench->team->data;
    size_t at = !bench->team->rank * bench->size;
    must(vb_send(ep, bench->out + at, bench->size,
                 VB_OP(.flags = VB_ASYNC | VB_QUIET, .mem = bench->mem)));
    must(vb_recv(ep, bench->in + at, bench->size, NULL, op));
    must(vb_flush(ep, NULL));
}

static void all_to_all(const struct bench *bench, int root, const vb_op *op)
{
    (void)root;
    for (int to = 0; bench->plan->verify && to < bench->team->size; to++)
        fill_block(bench, to, to);
    if (bench->team->group)
        must(vb_all_to_all(bench->team->group, bench->out, bench->in, bench->size, op));
    else
        swap_blocks(bench, op);
    if (bench->plan->verify)
        check_blocks(bench);
}

static void barrier(const struct bench *bench, int root, const vb_op *op)
{
    (void)root, (void)op;
    team_barrier(bench->team);
}

/* A call's time depends on which rank is the root, so a sample is the mean over all @roots. */
static inline void repeat(struct bench *bench, uint64_t iters, collective *call, uint64_t roots)
{
    const vb_op *op = VB_OP(.mem = bench->mem);
    uint64_t mark_ns = meter_now_ns();
    for (uint64_t done = 0; done < iters; done += roots) {
        uint64_t calls = iters - done < roots ? iters - done : roots;
        for (uint64_t i = 0; i < calls; i++, bench->op_count++)
            call(bench, (int)(bench->op_count % roots), op);
        uint64_t now_ns = meter_now_ns();
        histogram_add(bench->latencies, (now_ns - mark_ns) / calls);
        mark_ns = now_ns;
    }
}

void collective_broadcast(struct bench *bench, uint64_t iters)
{
    repeat(bench, iters, broadcast, bench->team->size);
}

void collective_gather(struct bench *bench, uint64_t iters)
{
    repeat(bench, iters, gather, bench->team->size);
}

void collective_all_gather(struct bench *bench, uint64_t iters)
{
    repeat(bench, iters, all_gather, 1);
}

void collective_all_to_all(struct bench *bench, uint64_t iters)
{
    repeat(bench, iters, all_to_all, 1);
}

void collective_all_reduce(struct bench *bench, uint64_t iters)
{
    repeat(bench, iters, all_reduce_once, 1);
}

void collective_barrier(struct bench *bench, uint64_t iters)
{
    repeat(bench, iters, barrier, 1);
}

void collective_run(struct bench *bench, struct measurements *measurements)
{
    (bench->plan->isolated ? isolated_run : measure_sizes)(bench, measurements);
}
