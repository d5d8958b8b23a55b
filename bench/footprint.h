/* What this process holds on its cards, found by wrapping the verbs that make and destroy things.
 */
#ifndef BENCH_FOOTPRINT_H
#define BENCH_FOOTPRINT_H

#include <stddef.h>

struct footprint {
    size_t senders;      /* RC and XRC send queue pairs */
    size_t buffer_bytes; /* registered, in whole pages */
    /* Computed from the sizes that were asked for, as rdma-core's providers/mlx5 does. */
    size_t send_ring_bytes;  /* of those queue pairs */
    size_t other_ring_bytes; /* of SRQs, CQs and UD queue pairs */
};

struct footprint footprint_now(void);

#endif
