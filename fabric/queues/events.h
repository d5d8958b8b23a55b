/* Each context's queue of asynchronous events. */
#ifndef FABRIC_QUEUES_EVENTS_H
#define FABRIC_QUEUES_EVENTS_H

#include "shared/objects.h"

/* Queue an event about @object, which may be a context. Any lock may be held. */
void event_raise(struct object *object, struct ibv_async_event event);

/* As ibv_get_async_event(). */
int event_take(struct context *context, struct ibv_async_event *event);

/* Drop the events about @object that nobody has taken. Returns how many were taken. */
uint32_t events_withdraw(struct object *object);

void events_after_fork(void);

#endif
