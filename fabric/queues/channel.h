/*
 * Completion channels. Each is a FIFO in the fabric's directory, so that any process can make the
 * owner's descriptor readable, and each event is a short record that names its queue.
 */
#ifndef FABRIC_QUEUES_CHANNEL_H
#define FABRIC_QUEUES_CHANNEL_H

#include "queues/ring.h"
#include "shared/objects.h"

struct channel {
    struct ibv_comp_channel ibv;
    struct object object;
    uint32_t name;
    struct lock lock;
    struct node *cqs;
};

/* A completion queue's entry in its channel. */
struct channel_entry {
    struct node node;
    struct shared_cq *shared;
    uint32_t events_taken;
};

/* Returns 0 or an errno value. */
int channel_open(struct channel *channel);
void channel_close(struct channel *channel);

void channel_add(struct channel *channel, struct channel_entry *entry);

/* Also drops the queue's unread events. */
void channel_remove(struct channel *channel, struct channel_entry *entry);

/* Wait for an event as the descriptor's flags say. Returns its queue, or NULL with errno set. */
struct channel_entry *channel_take(struct channel *channel);

/* Send the event that @armed asks for, and disarm @cq. Returns false if the write fails. */
bool channel_send(struct shared_cq *cq, uint32_t armed);

/* The same in the owner, through the channel's own descriptor. */
bool channel_send_here(struct channel *channel, struct channel_entry *entry, uint32_t armed);

void channels_after_fork(void);

#endif
