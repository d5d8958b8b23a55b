/*
 * Which process of a wire fabric owns each communication id. Any of them may receive its MADs.
 *
 * An id's low bits select a slot of a shared table, and its other bits are random. A request does
 * not name our id, so the slot of the end that answers it is found by the requester's address and
 * id instead. A slot is free again once its owner dies. These functions need no lock.
 */
#ifndef FABRIC_CM_OWNERS_H
#define FABRIC_CM_OWNERS_H

#include "model/ip.h"
#include "model/state.h"

#include <stdbool.h>

enum {
    CM_OWNER_SLOTS = 65536
};

/* Map the table, which the others need. Returns 0 or an errno value. */
int cm_open_owners(void);

uint64_t cm_random(void);

/* Take a new id to send a request, or to answer one. Both return 0 if there is no room. */
uint32_t cm_claim_to_request(void);
uint32_t cm_claim_to_answer(struct model_ip requester, uint32_t requester_id);

void cm_release_claim(uint32_t id);

/* The id that was claimed to answer this request, or 0. */
uint32_t cm_answering_id(struct model_ip requester, uint32_t requester_id);

/* The live owner of @id, or 0. */
model_id cm_owner_of(uint32_t id);

#endif
