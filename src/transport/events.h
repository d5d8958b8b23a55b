/*
 * Events from connections. Connections take turns, and each reports in rounds: the operations that
 * had finished when the round began, and then the messages that had arrived by then. So neither
 * kind can starve the other, and a send's event still comes before the reply to it.
 */
#ifndef VBI_EVENTS_H
#define VBI_EVENTS_H

#include "transport/engine.h"

#include <verbena/context.h>

/* Store up to @max events that are due. Returns how many. */
int vbi_events_collect(struct vbi_engine *engine, vb_event *out, int max);

/* Drop every event, when the context closes. */
void vbi_events_discard(struct vbi_engine *engine);

#endif
