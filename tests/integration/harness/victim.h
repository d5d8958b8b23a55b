/* Losing a peer, idle or in the midst of transfers, while another carries on. */
#ifndef HARNESS_VICTIM_H
#define HARNESS_VICTIM_H

#include "harness/peers.h"

/*
 * Connect to a peer on @host (NULL for this one) and call @harm on it, which must not reap it.
 * Every open operation must then fail in time, naming the peer, and a bystander must not.
 */
void expect_loss_noticed(const char *host, void (*harm)(struct peer *victim));

#endif
