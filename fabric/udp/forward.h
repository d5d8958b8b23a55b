/*
 * Passing on datagrams that hold packets for another process, through that process's socket in the
 * fabric's directory. That happens while steering is out of date, and when the kernel has merged
 * packets for several QPs.
 */
#ifndef FABRIC_UDP_FORWARD_H
#define FABRIC_UDP_FORWARD_H

#include "udp/state.h"

/* This process's socket for them, or -1. */
extern _Atomic int forward_socket;

/* Returns 0 or an errno value. */
int forward_open(void);

/* The datagram is lost if the queue of @owner stays full, as it does while that is suspended. */
void forward_to(model_id owner, const struct arrival *arrival);

/* End this process's udp_wait(). */
void forward_wake_self(void);

/* Take the next one, into MAX_ARRIVAL_BYTES at @buffer. If none waits, this is one load. */
bool forward_take(struct arrival *arrival, uint8_t *buffer);

#endif
