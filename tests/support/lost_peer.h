/* Losing a peer that is idle, connecting or in the midst of transfers, while another carries on. */
#ifndef SUPPORT_LOST_PEER_H
#define SUPPORT_LOST_PEER_H

#include "support/losses.h"

/*
 * Connect both ways with a peer on @host (NULL for this one), and apply @loss to it. Every open
 * operation must then fail once and in time, naming the peer. Another peer must notice nothing. It
 * is on the same host, unless the whole host is lost.
 */
void expect_loss_noticed(const char *host, const struct peer_loss *loss);

#endif
