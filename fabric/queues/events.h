/* Asynchronous events, and the faults that cause them. */
#ifndef FABRIC_QUEUES_EVENTS_H
#define FABRIC_QUEUES_EVENTS_H

#include "base/objects.h"

/* Queue an event about @object, which may be a context. Any lock may be held. */
void event_raise(struct object *object, struct ibv_async_event event);

/* As ibv_get_async_event(). */
int event_take(struct context *context, struct ibv_async_event *event);

/* Drop the events about @object that nobody has taken. Returns how many were taken. */
uint32_t events_withdraw(struct object *object);

/* Start @context from the present state of its ports. */
void events_start(struct context *context);

/* Tell each context what has happened to its device. Needs the control lock. */
void events_review_faults(void);

/* Fail the queue pairs of a context and revoke its keys. Needs the control lock. */
void context_stop(struct context *context);

/* In the child of a fork. */
void events_forget(void);

#endif
