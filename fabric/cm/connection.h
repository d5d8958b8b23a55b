/*
 * A connection's state. The program changes it in connect.c; the peer and time-outs, in receive.c.
 *
 *     active side                             passive side
 *     rdma_connect      --- REQUEST --->      CONNECT_REQUEST     (InfiniBand's REQ)
 *     CONNECT_RESPONSE  <---- REPLY ----      rdma_accept         (REP)
 *     rdma_establish    ---- READY ---->      ESTABLISHED         (RTU)
 *
 *     rdma_disconnect   -- DISCONNECT ->      DISCONNECTED        (DREQ)
 *     DISCONNECTED      <---- GONE -----      rdma_disconnect     (DREP, and also REJ)
 *
 * For datagrams and on iWARP, REPLY ends the handshake. On iWARP either side closes with GONE.
 * encode.h has the MAD of each message.
 */
#ifndef FABRIC_CM_CONNECTION_H
#define FABRIC_CM_CONNECTION_H

#include "cm/messages.h"

/* Tell the peer, drop the events and free the id. */
void cm_destroy(struct cm_id *id);

void cm_connections_after_fork(void);

LIST_HEAD(cm_listeners, cm_id);
extern struct cm_listeners cm_listeners;

/* Move to @state, and start its time-out if it has one. */
void cm_enter(struct cm_id *id, enum cm_state state);

/* Send a message to the id's peer; @param may be NULL. */
void cm_send(const struct cm_id *id, enum cm_message_type type, int reason,
             const struct rdma_ucm_conn_param *param);

/* Answer a message whose id or listener does not exist. */
void cm_reply_gone(const struct cm_message *message, int reason);

/* Send ourselves a GONE from the peer. It arrives after its real messages, once faults allow. */
void cm_presume_gone(struct cm_id *id, int reason);

/* Close the id: tell its peer, if it has one, and release its port number. */
void cm_abandon(struct cm_id *id, bool ignoring_faults);

/* End an iWARP connection from this side. */
void cm_close_stream(struct cm_id *id);

/* The room for private data in a message of @type. */
unsigned cm_private_data_room(const struct cm_id *id, enum cm_message_type type);

#endif
