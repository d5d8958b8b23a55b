/*
 * A small SEND lies in the ring until its receiver polls, but a later read, write or atomic on its
 * buffer must see it. The receiver may be suspended, so the sender of that request lands it:
 *
 *     published --sender--> borrowed --sender--> landed
 *                              |                    |
 *                              +--- the owner takes it back, as it would close a gap
 *
 * The owner's quick way reads only published slots, and only under its lock. So a sender that has
 * borrowed a slot, and then finds that lock free and the slot unread, has it to itself. The owner
 * pays nothing until it meets such a slot.
 */
#ifndef FABRIC_ENGINE_PENDING_SENDS_H
#define FABRIC_ENGINE_PENDING_SENDS_H

#include "queues/path.h"

/* During a visit: whether no SEND for @range waits any longer. If one does, the owner is called. */
bool copy_pending_sends(struct accessor *accessor, const struct sink *sink,
                        const struct ibv_sge *range);

#endif
