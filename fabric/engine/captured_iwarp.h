/* For `verbena run --capture`: the TCP segments that an attempt on iWARP stands for. */
#ifndef FABRIC_ENGINE_CAPTURED_IWARP_H
#define FABRIC_ENGINE_CAPTURED_IWARP_H

#include "engine/exchange.h"

/* Record the request. Call it once, however often the request is tried. */
void captured_iwarp_request(struct exchange *exchange);

/* Add the answer to the exchange's batch. */
void captured_iwarp_answer(struct exchange *exchange, enum verdict verdict);

#endif
