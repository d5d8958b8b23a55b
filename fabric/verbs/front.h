/*
 * The libibverbs front: the public functions, the checks that the kernel and a provider make on
 * their arguments, and the device's limits. The work itself is done in the folders below.
 */
#ifndef FABRIC_VERBS_FRONT_H
#define FABRIC_VERBS_FRONT_H

#include "base/objects.h"
#include "model/explain.h"
#include "model/faults.h"

#include <errno.h>
#include <stdlib.h>

enum {
    MAX_WR = 1 << 15,
    MAX_CQE = (1 << 22) - 1,
    MAX_INLINE_BYTES = 512,
    /* What a card's rings take of the memlock limit. */
    PINNED_PER_SEND = 64,
    PINNED_PER_SGE = 16,
    PINNED_PER_CQE = 64
};

/*
 * Start a call that creates or changes something. Returns 0 with the control lock held, or an errno
 * value, set and explained, without it: after a `fail-call`, or if the device has been removed.
 */
#define ENTER(call, context) front_enter(MODEL_CALL_##call, #call, context)
int front_enter(enum model_call call, const char *name, struct ibv_context *context);

/* The same for a call that makes one object of @kind, for which the card must have room. */
#define ENTER_TO_CREATE(call, context, kind) \
    front_enter_to_create(MODEL_CALL_##call, #call, context, kind)
int front_enter_to_create(enum model_call call, const char *name, struct ibv_context *context,
                          enum kind kind);

/* The same for a call on @object, which this process must have made. */
#define ENTER_OBJECT(call, object) front_enter_object(MODEL_CALL_##call, #call, object)
int front_enter_object(enum model_call call, const char *name, struct object *object);

/* The checks of ENTER() alone, for a call that needs no lock. */
#define ADMIT(call, context) front_admit(MODEL_CALL_##call, #call, context)
int front_admit(enum model_call call, const char *name, struct ibv_context *context);

/* Release the control lock and return @error, which is also left in errno unless it is 0. */
int front_leave(int error);

/* End a call that has tried to create @made: return it, or after an @error free it. */
void *front_leave_with(void *made, int error);

/* Returns ENOMEM, explained. */
int refuse_no_memory(const char *call);

/* Returns EINVAL, explained, unless @value is within the range. */
int check_limit(const char *call, const char *name, int64_t value, int64_t lowest, int64_t highest);

/* Returns EOPNOTSUPP, explained, if the device lacks @feature. */
int check_feature(const char *call, struct ibv_context *context, enum model_feature feature);

/* Charge a queue against memlock, if this device does. Returns 0 or an errno value, explained. */
int pin_ring(const char *call, struct ibv_context *context, struct object *payer, size_t bytes);

/*
 * Start destroying an object. Returns true with the control lock held, or else false with *@result
 * for the caller to return: EBUSY if others depend on it, and 0 if it is the parent process's.
 */
bool front_enter_to_destroy(const char *call, struct object *object, int *result);

/* Wait, as libibverbs does, until the program has acknowledged the @taken events of an object. */
void await_acknowledgements(const char *call, pthread_mutex_t *mutex, pthread_cond_t *cond,
                            const uint32_t *acknowledged, uint32_t taken);
void acknowledge(pthread_mutex_t *mutex, pthread_cond_t *cond, uint32_t *acknowledged,
                 uint32_t count);

/* What programs reach through the context's tables of operations. */
int front_query_device_ex(struct ibv_context *context,
                          const struct ibv_query_device_ex_input *input,
                          struct ibv_device_attr_ex *attr, size_t size);
int front_query_port(struct ibv_context *context, uint8_t number, struct ibv_port_attr *attr,
                     size_t size);
struct ibv_mw *front_alloc_mw(struct ibv_pd *pd, enum ibv_mw_type type);
int front_bind_mw(struct ibv_qp *qp, struct ibv_mw *mw, struct ibv_mw_bind *bind);
int front_dealloc_mw(struct ibv_mw *mw);
struct ibv_cq_ex *front_create_cq_ex(struct ibv_context *context, struct ibv_cq_init_attr_ex *attr);
struct ibv_srq *front_create_srq_ex(struct ibv_context *context, struct ibv_srq_init_attr_ex *attr);
int front_get_srq_num(struct ibv_srq *srq, uint32_t *number);
int front_post_srq_recv(struct ibv_srq *srq, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad);
struct ibv_qp *front_create_qp_ex(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr);
struct ibv_qp *front_open_qp(struct ibv_context *context, struct ibv_qp_open_attr *attr);
struct ibv_xrcd *front_open_xrcd(struct ibv_context *context, struct ibv_xrcd_init_attr *attr);
int front_close_xrcd(struct ibv_xrcd *xrcd);

/* Give a queue pair the ibv_wr_*() interface for @operations. Returns 0 or an errno, explained. */
struct qp;
int batch_create(struct qp *qp, uint64_t operations);
void batch_destroy(struct qp *qp);

#endif
