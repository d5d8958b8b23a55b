/*
 * Taking a context's events, and ending the requests that they name.
 *
 * Any thread may look for events without blocking. Of those that wait for requests, one at a time
 * is the poller and blocks in vb_poll(), so that vb_wake() reaches it. The others sleep until their
 * request is done, or until the poller leaves.
 *
 * An event loop sleeps on vb_fd(), which is silent about events that the loop's own thread causes
 * after arming it. So that thread's next call makes a second descriptor readable.
 */
#pragma once

#include "context.h"

#include <sys/eventfd.h>

extern const PyMethodDef event_loop_methods[];

void events_start(struct context *context);

/* The context is gone: end the requests that are left. */
void events_end(struct context *context);

/* Take the events that are due, if the context is open and has requests. */
bool events_collect(struct context *context);

/* The same, in a context that is open or that this thread is closing. It sets no exception. */
void events_drain(struct context *context);

/* Wait until @request is done. A @timeout_ms of 0 is no limit. */
bool events_wait(struct context *context, struct request *request, uint32_t timeout_ms);

void events_wake_waiters(struct context *context, const struct request *request);

static inline void events_note_call(struct context *context, const PyThreadState *thread)
{
    if (UNLIKELY(context->armed_by == thread)) {
        context->armed_by = NULL;
        eventfd_write(context->rearm_fd, 1);
    }
}
