#include "bench/bench.h"

#define STREAM(shape_, sizes_)                                                                 \
    .shape = (shape_), .sizes = (sizes_), .run = measure_sizes, .timed = messages_round_trips, \
    .pipelined = messages_stream, .is_stream = true, .is_round_trip = true
#define ONE_SIDED(access_, sizes_)                                                          \
    .access = (access_), .sizes = (sizes_), .run = measure_sizes, .timed = one_sided_timed, \
    .pipelined = one_sided_pipelined
#define LIST(access_)                                                                             \
    .access = (access_), .sizes = "64,16K", .run = measure_sizes, .timed = one_sided_lists_timed, \
    .pipelined = one_sided_lists_pipelined, .is_list = true
#define COLLECTIVE(shape_, loop, sizes_)                                          \
    .shape = (shape_), .sizes = (sizes_), .run = collective_run, .timed = (loop), \
    .is_collective = true, .latency = "one call, among others back to back"

static const char one_way[] = "half a round trip";
static const char one_round[] = "half a round in which every path carries a message and its reply";

const struct pattern patterns[] = {
    {"pingpong", "a message, and a reply of the same size", one_way, .sizes = "8",
     .run = measure_sizes, .timed = messages_round_trips, .is_round_trip = true},
    {"stream", "messages one way, as fast as they go", one_way, STREAM(SHAPE_PAIRS, "8,4K,1M")},
    {"put", "writes into the peer's memory", "a put and its flush",
     ONE_SIDED(VB_MEM_PUT, "8,4K,1M")},
    {"get", "reads from the peer's memory", "a whole get", ONE_SIDED(VB_MEM_GET, "8,4K,1M")},
    {"put-list", "the same writes, as lists of scattered pieces", "a list and its flush",
     LIST(VB_MEM_PUT)},
    {"get-list", "the same reads, as lists of scattered pieces", "a whole list", LIST(VB_MEM_GET)},
    {"atomic", "fetch-and-add on a word of the peer's; always 8 bytes", "a whole fetch-and-add",
     ONE_SIDED(VB_MEM_ATOMIC, "8"), .has_fixed_size = true},
    {"fan-out", "rank 0 streams to all others", one_round, STREAM(SHAPE_FAN_OUT, "8,4K,64K")},
    {"fan-in", "all others stream to rank 0", one_round, STREAM(SHAPE_FAN_IN, "8,4K,64K")},
    {"m-to-n", "each of the first ranks streams to each of the rest", one_round,
     STREAM(SHAPE_M_TO_N, "8,4K,64K")},
    {"all-to-all", "each rank sends a block to every other rank",
     COLLECTIVE(SHAPE_ALL, collective_all_to_all, "8,4K,64K"), .out_per_rank = true,
     .in_per_rank = true},
    {"broadcast", "the root sends one block to all; each rank is root in turn",
     COLLECTIVE(SHAPE_ROOTED, collective_broadcast, "8,4K,64K"), .needs_job = true},
    {"gather", "each rank sends a block to the root; each is root in turn",
     COLLECTIVE(SHAPE_ROOTED, collective_gather, "8,4K,64K"), .in_per_rank = true,
     .needs_job = true},
    {"all-gather", "each rank sends one block to all others",
     COLLECTIVE(SHAPE_ALL, collective_all_gather, "8,4K,64K"), .in_per_rank = true,
     .needs_job = true},
    {"all-reduce", "every rank gets the sum of all ranks' vectors of floats",
     COLLECTIVE(SHAPE_ROOTED, collective_all_reduce, "8,4K,1M"), .needs_job = true},
    {"barrier", "each rank waits for all", COLLECTIVE(SHAPE_ROOTED, collective_barrier, "0"),
     .has_fixed_size = true, .needs_job = true},
    {"connect", "in a job, connect all pairs; with a TARGET, --iters connections",
     "one connection and its first message", .sizes = "8", .run = connections_run,
     .shape = SHAPE_ALL},
    {"wake", "a message to a blocked receiver, and its CPU use while blocked",
     "a round trip that wakes the receiver", .sizes = "8", .run = messages_run_wake,
     .timed = messages_wake},
    {"tune", "find the best zero-copy threshold and stripe size for this card", one_way,
     .sizes = "1K:1M", .run = tune_run, .timed = messages_round_trips, .pipelined = messages_stream,
     .is_stream = true, .is_round_trip = true},
    {0},
};
