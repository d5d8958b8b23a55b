/*
 * Events from connections. Connections take turns, and each reports in rounds: the operations that
 * had finished when the round began, and then the messages that had arrived by then. So neither
 * kind can starve the other, and a send's event still comes before the reply to it.
 */
#pragma once

#include "protocol/worker.h"

#include <verbena/context.h>

/* Store up to @max events that are due. Returns how many. */
int vbi_events_collect(struct vbi_worker *worker, vb_event *out, int max);

/* Free the connections' remains, once all have ended and the private thread has stopped. */
void vbi_worker_empty(struct vbi_worker *worker);

/* Drop every event, when the context closes. */
void vbi_events_discard(struct vbi_worker *worker);
