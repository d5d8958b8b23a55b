/* Losing a peer that is idle, connecting or in the midst of transfers, while another carries on. */
#ifndef SUPPORT_VICTIM_H
#define SUPPORT_VICTIM_H

#include "support/harms.h"

/*
 * Connect both ways with a peer on @host (NULL for this one), and harm it. Every open operation
 * must then fail once and in time, naming the peer. A bystander, on the same host unless the harm
 * takes that too, must notice nothing.
 */
void expect_loss_noticed(const char *host, const struct harm *harm);

#endif
