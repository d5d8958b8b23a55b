/*
 * The patterns of `verbena bench`, written for MPI.
 *
 * usage: bench_mpi PATTERN[,PATTERN...] TIME_MS SIZE...
 *
 * BENCH_WINDOW is the number of messages that a stream posts at a time.
 */
#include "harness.h"

#include <inttypes.h>
#include <mpi.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    WINDOWS_AHEAD = 1,
    DEFAULT_WINDOW = 64 /* as in the OSU benchmarks */
};

static int rank, ranks, window;
static MPI_Request *window_requests;
static char *out, *in;
static uint64_t call_count;

#ifdef MPICH_VERSION
/*
 * MPICH 5 yields after each empty poll, whatever its settings, and so takes several times as long.
 * Its ranks have a CPU each here, so this takes the place of the C library's function.
 */
__attribute__((visibility("default"))) int sched_yield(void)
{
    return 0;
}
#endif

static uint64_t max_over_ranks(uint64_t ns)
{
    MPI_Allreduce(MPI_IN_PLACE, &ns, 1, MPI_UINT64_T, MPI_MAX, MPI_COMM_WORLD);
    return ns;
}

static void pingpong(size_t size, uint64_t iters)
{
    uint64_t mark_ns = meter_now_ns();
    for (uint64_t i = 0; i < iters; i++) {
        if (rank)
            MPI_Recv(in, (int)size, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        MPI_Send(out, (int)size, MPI_BYTE, !rank, 0, MPI_COMM_WORLD);
        if (!rank && i)
            mark_ns = histogram_lap(&harness_latencies, mark_ns);
        if (!rank)
            MPI_Recv(in, (int)size, MPI_BYTE, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
    histogram_lap(&harness_latencies, mark_ns);
}

static void await_ack(void)
{
    MPI_Recv(NULL, 0, MPI_BYTE, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

/*
 * The receiver acknowledges each window. Otherwise messages would pile up in its unexpected queue.
 */
static void stream(size_t size, uint64_t iters)
{
    MPI_Request *requests = window_requests;
    int unacknowledged = 0;
    for (uint64_t done = 0; done < iters; done += window) {
        int count = iters - done < (uint64_t)window ? (int)(iters - done) : window;
        for (int i = 0; i < count; i++)
            if (rank)
                MPI_Irecv(in, (int)size, MPI_BYTE, 0, 0, MPI_COMM_WORLD, &requests[i]);
            else
                MPI_Isend(out, (int)size, MPI_BYTE, 1, 0, MPI_COMM_WORLD, &requests[i]);
        /* NOLINTNEXTLINE(clang-analyzer-optin.mpi.MPI-Checker): it ignores the count */
        MPI_Waitall(count, requests, MPI_STATUSES_IGNORE);
        if (rank)
            MPI_Send(NULL, 0, MPI_BYTE, 0, 0, MPI_COMM_WORLD);
        else if (unacknowledged == WINDOWS_AHEAD)
            await_ack();
        else
            unacknowledged++;
    }
    while (unacknowledged--)
        await_ack();
}

static void broadcast(size_t size, uint64_t iters)
{
    while (iters--)
        MPI_Bcast(out, (int)size, MPI_BYTE, (int)(call_count++ % ranks), MPI_COMM_WORLD);
}

static void gather(size_t size, uint64_t iters)
{
    while (iters--)
        MPI_Gather(out, (int)size, MPI_BYTE, in, (int)size, MPI_BYTE, (int)(call_count++ % ranks),
                   MPI_COMM_WORLD);
}

static void all_to_all(size_t size, uint64_t iters)
{
    while (iters--)
        MPI_Alltoall(out, (int)size, MPI_BYTE, in, (int)size, MPI_BYTE, MPI_COMM_WORLD);
}

static void all_reduce(size_t size, uint64_t iters)
{
    while (iters--)
        MPI_Allreduce(out, in, (int)(size / sizeof(float)), MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
}

/* Point to point, since MPI_Alltoall() of small blocks does not connect every pair. */
static void connect_all(size_t size)
{
    MPI_Request *requests = harness_memory(2 * ranks * sizeof(MPI_Request)), *next = requests;
    for (int step = 1; step < ranks; step++) {
        int from = (rank + ranks - step) % ranks, to = (rank + step) % ranks;
        MPI_Irecv(in + from * size, (int)size, MPI_BYTE, from, 0, MPI_COMM_WORLD, next++);
        MPI_Isend(out, (int)size, MPI_BYTE, to, 0, MPI_COMM_WORLD, next++);
    }
    MPI_Waitall((int)(next - requests), requests, MPI_STATUSES_IGNORE);
    max_over_ranks(0);
    uint64_t bytes = meter_memory_bytes();
    MPI_Allreduce(MPI_IN_PLACE, &bytes, 1, MPI_UINT64_T, MPI_SUM, MPI_COMM_WORLD);
    if (rank == 0)
        printf("{\"pattern\": \"connect\", \"memory_bytes\": %" PRIu64 "}\n", bytes);
}

static void run(const char *name, size_t size, uint64_t time_ms)
{
    const struct harness patterns[] = {
        {"pingpong", size, pingpong, max_over_ranks, rank == 0, 1},
        {"stream", size, stream, max_over_ranks, rank == 0, 1},
        {"broadcast", size, broadcast, max_over_ranks, rank == 0, ranks},
        {"gather", size, gather, max_over_ranks, rank == 0, ranks},
        {"all-to-all", size, all_to_all, max_over_ranks, rank == 0, 1},
        {"all-reduce", size, all_reduce, max_over_ranks, rank == 0, ranks}};
    for (size_t i = 0; i < sizeof patterns / sizeof *patterns; i++)
        if (strcmp(name, patterns[i].pattern) == 0) {
            harness_measure(&patterns[i], time_ms);
            return;
        }
    if (strcmp(name, "connect") != 0)
        harness_fail(name, "no such pattern");
    connect_all(size);
}

int main(int argc, char **argv)
{
    if (argc < 4)
        harness_fail("usage", "PATTERN[,PATTERN...] TIME_MS SIZE...");
    const char *given = getenv("BENCH_WINDOW");
    window = given ? (int)strtol(given, NULL, 10) : DEFAULT_WINDOW;
    if (window < 1)
        harness_fail("BENCH_WINDOW", "give a number above 0");
    window_requests = harness_memory(window * sizeof(MPI_Request));
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    size_t largest = strtoull(argv[argc - 1], NULL, 10); /* the sizes ascend */
    out = harness_memory(largest * ranks);
    in = harness_memory(largest * ranks);
    for (char *names = argv[1], *name; (name = strsep(&names, ","));)
        for (int i = 3; i < argc; i++)
            run(name, strtoull(argv[i], NULL, 10), strtoull(argv[2], NULL, 10));
    MPI_Finalize();
    return 0;
}
