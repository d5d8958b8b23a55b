/*
 * Connections, as the program drives them (connect.c) and as the peer and the clock do (receive.c).
 *
 *     requester                               listener
 *     rdma_connect      --- REQUEST --->      CONNECT_REQUEST
 *     CONNECT_RESPONSE  <---- REPLY ----      rdma_accept
 *     rdma_establish    ---- READY ---->      ESTABLISHED
 *
 *     rdma_disconnect   -- DISCONNECT ->      DISCONNECTED
 *     DISCONNECTED      <---- GONE -----      rdma_disconnect
 *
 * For datagrams and on iWARP the REPLY is the end, and on iWARP either side just says GONE.
 */
#ifndef FABRIC_CM_CONNECTION_H
#define FABRIC_CM_CONNECTION_H

#include "cm/messages.h"

/* InfiniBand's reasons for a rejection. */
enum {
    CM_REJECT_TIMEOUT = 4,
    CM_REJECT_NO_LISTENER = 8,
    CM_REJECT_BY_PROGRAM = 28
};

/* Tell the peer, drop the events and free the id. */
void cm_destroy(struct cm_id *id);

void cm_connections_after_fork(void);

LIST_HEAD(cm_listeners, cm_id);
extern struct cm_listeners cm_listeners;

/* Move to @state, with the deadline that it has. */
void cm_enter(struct cm_id *id, enum cm_state state);

/* Send a message to the id's peer; @param may be NULL. */
void cm_send(const struct cm_id *id, enum cm_message_type type, int reason,
             const struct rdma_ucm_conn_param *param);

/* Act as if the peer had said GONE, once what it did send has been read and faults allow. */
void cm_presume_gone(struct cm_id *id, int reason);

/* Tell the peer that the id is no more, if it has one, and give up its port number. */
void cm_abandon(struct cm_id *id, bool ignoring_faults);

/* End an iWARP connection from this side. */
void cm_close_stream(struct cm_id *id);

/* The room for private data in a message of @type. */
unsigned cm_private_data_room(const struct cm_id *id, enum cm_message_type type);

#endif
