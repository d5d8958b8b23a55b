/* Events from connections, and the messages that they lend. */
#ifndef VBI_EVENTS_H
#define VBI_EVENTS_H

#include "transport/engine.h"
#include "transport/op.h"

#include <verbena/context.h>

/* Store up to @max events that are due. Returns how many. */
int vbi_events_collect(struct vbi_engine *engine, vb_event *out, int max);

/* Take back what the last batch lent. */
void vbi_loans_return(struct vbi_engine *engine);

int vbi_loan_keep(struct vbi_engine *engine, const void *data);
int vbi_loan_release(struct vbi_engine *engine, const void *data);

/* If @op's buffer lies in a lent or kept message, it holds that until it ends. */
int vbi_loans_extend(struct vbi_engine *engine, struct vbi_op *op);

/* Drop every event and loan, when the context closes. */
void vbi_events_discard(struct vbi_engine *engine);

#endif
