/* The program's calls that set up and end a connection (connection.h). */
#ifndef FABRIC_CM_CONNECT_H
#define FABRIC_CM_CONNECT_H

#include "cm/cm.h"

int cm_listen(struct cm_id *id, uint32_t backlog);
int cm_connect(struct cm_id *id, const struct rdma_ucm_conn_param *param);
int cm_accept(struct cm_id *id, uint64_t uid, const struct rdma_ucm_conn_param *param);
int cm_reject(struct cm_id *id, uint8_t reason, const void *data, uint8_t size);
int cm_disconnect(struct cm_id *id);
int cm_notify(struct cm_id *id, enum ibv_event_type event);

#endif
