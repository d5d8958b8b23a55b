/* One request and its answer on their way into a capture: what all kinds of link share. */
#ifndef FABRIC_ENGINE_EXCHANGE_H
#define FABRIC_ENGINE_EXCHANGE_H

#include "engine/request.h"
#include "packet/capture.h"

struct exchange {
    const struct request *request;
    uint32_t psn; /* of its first packet */
    struct capture_batch batch;
    bool has_buffers; /* their keys are valid */
    struct iovec buffers[MAX_SGE];
};

/* Returns false if nobody captures the request, or it does not leave its port. */
bool exchange_start(struct exchange *exchange, const struct request *request, uint32_t psn);

static inline bool exchange_has_what_it_sends(const struct exchange *exchange)
{
    return exchange->has_buffers || exchange->request->operation->is_rd_atomic;
}

static inline const struct ibv_ah_attr *exchange_address(const struct request *request)
{
    const struct qp *qp = request->qp;
    return qp->ibv.qp_type == IBV_QPT_UD ? request->address : &qp->settings.address;
}

/* Copy the next bytes of @source. Those that cannot be read, or all if it is NULL, are zeros. */
void exchange_read(struct cursor *source, uint8_t *payload, size_t size);

/* What has been counted of the queue pair's present connection. */
struct captured_counts *exchange_counts(struct qp *qp);

#endif
