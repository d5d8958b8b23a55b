/* A channel's queue of events. Its descriptor is readable exactly while the queue has some. */
#ifndef FABRIC_CM_EVENTS_H
#define FABRIC_CM_EVENTS_H

#include "cm/cm.h"

/* A channel with a new descriptor, or NULL and errno. */
struct cm_channel *cm_channel_new(int open_flags);

/*
 * Queue an event, and return it for the caller to fill in. As in the kernel, it is dropped if the
 * id has not been accepted yet or memory is short. The caller then gets a dummy event.
 */
struct cm_event *cm_raise(struct cm_id *id, enum cm_event_type type, int status);
bool cm_was_queued(const struct cm_event *event);

/* Hand over the oldest event; EAGAIN if there is none. */
int cm_take_event(struct cm_channel *channel, struct rdma_ucm_event_resp *report);

/* Drop the queued events of @id, or only those of @join. @orphaned gets each unreported request. */
void cm_drop_events(struct cm_id *id, const struct cm_join *join, void (*orphaned)(struct cm_id *));

/* Put @id, with its queued events, on @channel; NULL takes it off, and needs an empty queue. */
void cm_move_id(struct cm_id *id, struct cm_channel *channel);

#endif
