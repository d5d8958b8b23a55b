/* The packets that a request, and the answers to it, consist of. */
#ifndef FABRIC_ENGINE_SEGMENT_H
#define FABRIC_ENGINE_SEGMENT_H

#include "engine/request.h"
#include "packet/packet.h"

/* A packet with the fields that all from @qp to its peer have. */
struct packet segment_start(const struct qp *qp, enum packet_operation operation, uint32_t psn);

/*
 * The packet @index of a request whose first PSN is @psn, with the payload left to fill in. That of
 * a read asks for the bytes from response @index on.
 */
struct packet segment_request(const struct request *request, uint32_t psn, uint32_t index);

/* The operation of response @index, of the @count that answer a read. */
enum packet_operation segment_read_response(uint32_t index, uint32_t count);

/* The NAK that fails a request with @status, and the reverse. */
uint8_t segment_syndrome(enum ibv_wc_status status);
enum ibv_wc_status segment_status(uint8_t syndrome);

#endif
