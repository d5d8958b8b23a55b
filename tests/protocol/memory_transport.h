/*
 * The smallest transport: one lane in this process's memory, which does nothing until told. So a
 * test chooses when each request executes, and when a link breaks. It checks keys as a card does.
 */
#ifndef MEMORY_TRANSPORT_H
#define MEMORY_TRANSPORT_H

#include "protocol/worker.h"

enum {
    MEMORY_HISTORY = 4096
};

struct memory_link {
    struct vbi_link base;
    struct vbi_send_queue queue;
    struct memory_link *peer; /* NULL if the peer is scripted */
    struct memory_request {
        struct vbi_request request;
        uint8_t *frame; /* a copy of all that a send or a write carries */
        size_t len;
    } history[MEMORY_HISTORY];
    unsigned posted, executed;
    struct vbi_frame *arrived, **arrived_end;
    struct vbi_node node;
    bool is_released;
};

/* Open @worker with this transport alone. */
void memory_open(struct vbi_worker *worker, const struct vbi_tuning *tuning,
                 const struct vbi_hooks *hooks);

/* A main link with @buffers buffers of @size. Ids count from 1. The caller sets its `peer` offer.
 */
struct memory_link *memory_create(struct vbi_worker *worker, uint32_t size, uint32_t buffers);

void memory_deliver(struct memory_link *link, const void *frame, size_t len);

/* Execute and acknowledge the next request. False if there is none. */
bool memory_step(struct memory_link *link);

void memory_break(struct memory_link *link);

/* Windows that are bound now. */
unsigned memory_open_windows(void);

#endif
