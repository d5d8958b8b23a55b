/*
 * A small SEND stays in the ring until its receiver polls, but a later read, write or atomic on its
 * buffer must see it. The receiver may be suspended, so the later request's sender copies it:
 *
 *     published --sender--> borrowed --sender--> copied
 *                              |                    |
 *                              +--- the owner reclaims the slot when it gets there
 *
 * The owner's poll reads only published slots, and only under the CQ's lock. So a sender that has
 * borrowed a slot, and then finds that lock free and the slot unread, has the slot to itself. This
 * costs the owner nothing until it meets such a slot.
 */
#ifndef FABRIC_ENGINE_PENDING_SENDS_H
#define FABRIC_ENGINE_PENDING_SENDS_H

#include "queues/path.h"

/* Copy the SENDs that overlap @range. If it cannot, it asks the owner to, and returns false. */
bool copy_pending_sends(struct accessor *accessor, const struct sink *sink,
                        const struct ibv_sge *range);

#endif
