/*
 * Messages between connection managers.
 *
 * Each process has a FIFO, and a thread that reads it and runs the timers. A message is one atomic
 * write. If a fault blocks it or the FIFO is full, it stays pending in the sender until it can be
 * sent or expires. No descriptor is kept open for a peer.
 */
#ifndef FABRIC_CM_MESSAGES_H
#define FABRIC_CM_MESSAGES_H

#include "cm/cm.h"
#include "packet/mad.h"

enum cm_message_type {
    CM_WAKE, /* only wakes the thread */
    CM_REQUEST,
    CM_REPLY,
    CM_READY,
    CM_DISCONNECT,
    CM_GONE, /* rejected, disconnected, destroyed or dead: the receiver's state tells which */
    CM_UNREACHABLE, /* the network says so, with the errno value in `reason` */
    CM_MAD, /* one from from.address; or with an errno value in `reason`, one of ours to it */
    CM_MESSAGE_TYPE_COUNT
};

struct cm_message {
    uint8_t type, qp_type;
    uint8_t answers; /* of a GONE: the type of the message that it answers, or 0 */
    bool ignores_faults;
    uint8_t postponements;
    uint16_t port_space;
    int32_t reason; /* of a rejection */
    struct cm_end from, to;
    struct cm_path path;
    union {
        struct rdma_ucm_conn_param param;
        uint8_t mad[MAD_BYTES];
    };
};

struct cm_message_handlers {
    void (*receive)(const struct cm_message *message);
    bool (*tick)(void); /* returns whether to keep ticking */
};

/* Create the FIFO and start its thread, unless that is done. */
int cm_start_messages(const struct cm_message_handlers *handlers);

/* Send to message->to.process, in order with the sender's earlier messages. */
void cm_post(const struct cm_message *message, unsigned delay_ms);

/* Send it now or never. This needs no lock, nor a FIFO of our own. */
void cm_try_to_post(const struct cm_message *message);

/* Try again to send the pending messages. */
void cm_retry_messages(void);

/* Have the tick handler called four times a second. */
void cm_start_ticking(void);

/* Have it called no later than this. */
void cm_tick_by(uint64_t time_ms);

/* Have it called at once. This needs no lock. */
void cm_tick_now(void);

uint64_t cm_now_ms(void);

void cm_messages_after_fork(void);

#endif
