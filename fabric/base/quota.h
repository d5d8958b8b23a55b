/*
 * How many objects of each kind a card holds, counted over all processes.
 *
 * Each open context counts its own in a shared record, and a card's total is the sum over those of
 * living processes. So a death leaves nothing to put right. All but quota_limit() need the control
 * lock.
 */
#ifndef FABRIC_BASE_QUOTA_H
#define FABRIC_BASE_QUOTA_H

#include "base/objects.h"

/* As ibv_query_device() reports it; 0 if the card has none of this kind. */
uint32_t quota_limit(const struct model_device *device, enum kind kind);

/*
 * Count the object that @call is about to make. Returns 0, or ENOMEM, explained. The next
 * object_add() takes the count over; quota_cancel() gives it back if there was none.
 */
int quota_reserve(const char *call, struct context *context, enum kind kind);
void quota_cancel(void);

/* For object_add() and object_remove(). */
void quota_assign(struct object *object);
void quota_release(struct object *object);

/* Closing a context frees all that it had, as in the kernel. */
void quota_close(struct context *context);

/* In the child of a fork. */
void quota_forget(void);

#endif
