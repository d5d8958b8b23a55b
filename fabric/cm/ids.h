/* This process's ids, and the lock that guards them and all other state of cm/. */
#ifndef FABRIC_CM_IDS_H
#define FABRIC_CM_IDS_H

#include "cm/cm.h"

/* The librdmacm call being served, for explanations. */
extern const char *cm_call;
#define cm_refuse(error, format, ...) model_refuse(error, "%s: " format, cm_call, ##__VA_ARGS__)

/* It also disables cancellation. */
void cm_lock(void);
void cm_unlock(void);
bool cm_holds_lock(void);

struct cm_id *cm_id_new(uint16_t port_space, uint8_t qp_type); /* or NULL */
void cm_id_free(struct cm_id *id);

/* These return NULL if there is none. */
struct cm_id *cm_id_at(uint32_t handle);
struct cm_id *cm_id_with_token(uint64_t token);

/* Every handle in use is below this. */
uint32_t cm_handle_limit(void);

/* Refuse the call that is being served, since the id is not @wanted, such as "bound". */
int cm_refuse_state(const struct cm_id *id, const char *wanted);

void cm_ids_after_fork(void);

#endif
