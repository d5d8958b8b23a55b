/* What every verb does on entry and exit, and the checks and limits that many of them share. */
#ifndef FABRIC_VERBS_ENTRY_H
#define FABRIC_VERBS_ENTRY_H

#include "shared/objects.h"

#include <errno.h>
#include <stdlib.h>

enum {
    MAX_WR = 1 << 15,
    MAX_CQE = (1 << 22) - 1,
    MAX_INLINE_BYTES = 512,
    /* Bytes that a card's queues charge to the memlock limit. */
    PINNED_PER_SEND = 64,
    PINNED_PER_SGE = 16,
    PINNED_PER_CQE = 64
};

/*
 * Start a call that creates or changes something. Returns 0 with the control lock held. After a
 * `fail-call` or the device's removal it returns an errno value, explained, without the lock.
 */
#define ENTER(call, context) verb_enter(MODEL_CALL_##call, #call, context)
int verb_enter(enum model_call call, const char *name, struct ibv_context *context);

/* The same for a call that makes one object of @kind, for which the card must have room. */
#define ENTER_TO_CREATE(call, context, kind) \
    verb_enter_to_create(MODEL_CALL_##call, #call, context, kind)
int verb_enter_to_create(enum model_call call, const char *name, struct ibv_context *context,
                         enum kind kind);

/* The same for a call on @object, which this process must have made. */
#define ENTER_OBJECT(call, object) verb_enter_object(MODEL_CALL_##call, #call, object)
int verb_enter_object(enum model_call call, const char *name, struct object *object);

/* The checks of ENTER() alone, for a call that needs no lock. */
#define ADMIT(call, context) verb_admit(MODEL_CALL_##call, #call, context)
int verb_admit(enum model_call call, const char *name, struct ibv_context *context);

/* Release the control lock and return @error, which is also left in errno unless it is 0. */
int verb_leave(int error);

/* End a call that has tried to create @made: return it, or after an @error free it. */
void *verb_leave_with(void *made, int error);

/* Returns ENOMEM, explained. */
int refuse_no_memory(const char *call);

/* Returns EINVAL, explained, unless @value is within the range. */
int check_limit(const char *call, const char *name, int64_t value, int64_t lowest, int64_t highest);

/* Returns EOPNOTSUPP, explained, if the device lacks @feature. */
int check_feature(const char *call, struct ibv_context *context, enum model_feature feature);

/* Charge a queue against memlock, if this device does. Returns 0 or an errno value, explained. */
int pin_ring(const char *call, struct ibv_context *context, struct object *charged, size_t bytes);

/*
 * Start destroying an object. Returns true with the control lock held, or else false with *@result
 * for the caller to return: EBUSY if others depend on it, and 0 if it is the parent process's.
 */
bool verb_enter_to_destroy(const char *call, struct object *object, int *result);

/* Wait, as libibverbs does, until the program has acknowledged the @taken events of an object. */
void await_acknowledgements(const char *call, pthread_mutex_t *mutex, pthread_cond_t *cond,
                            const uint32_t *acknowledged, uint32_t taken);
void acknowledge(pthread_mutex_t *mutex, pthread_cond_t *cond, uint32_t *acknowledged,
                 uint32_t count);

#endif
