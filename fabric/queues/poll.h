/* Between the two halves of a completion queue, cq.c and poll.c. All need the queue's lock. */
#ifndef FABRIC_QUEUES_POLL_H
#define FABRIC_QUEUES_POLL_H

#include "queues/cq.h"

enum {
    SMALLEST_BOUNCE_LINES = (32 << 10) / CACHE_LINE
};

/* Read from @position of @ring, which may be NULL, from now on. */
void poll_use_ring(struct cq *cq, struct ring *ring, uint32_t position);

/* Move the published completions at the ring's head to the private queue. */
void poll_drain(struct cq *cq);

/* Move the senders to a new ring, and empty the old. Returns false for want of memory. */
bool poll_replace_ring(struct cq *cq, uint32_t slot_count, uint32_t bounce_lines);

#endif
