/* Work requests as programs write them: which are allowed, and keeping one for later. */
#ifndef FABRIC_ENGINE_WORK_H
#define FABRIC_ENGINE_WORK_H

#include "engine/request.h"

/* A copy of a request that needs nothing of the caller's but its registered buffers. */
struct pending {
    struct pending *next;
    uint32_t sequence; /* in the send queue */
    struct ibv_send_wr wr;
    union {
        struct ah ah;
        struct {
            struct ibv_mw mw;
            struct ibv_mr mr;
        };
    };
    struct ibv_sge sges[]; /* and then any inline data */
};

/* Start a request for @wr, whose opcode and SGE count are known to be in range. */
void work_describe(struct request *request, struct qp *qp, const struct ibv_send_wr *wr);

/* Check @wr, with @earlier others not yet posted, and describe it. Returns 0 or an errno,
 * explained. */
int work_check(struct request *request, struct qp *qp, const struct ibv_send_wr *wr,
               uint32_t earlier);

/* Find the local buffers, or return false with the request failed. */
bool work_gather(struct request *request);

/* To be freed with free(), or NULL. With @whole the payload is copied too, from gathered buffers.
 */
struct pending *work_copy(struct request *request, bool whole);

#endif
