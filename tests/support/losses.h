/* The ways in which a peer can be lost. */
#ifndef SUPPORT_LOSSES_H
#define SUPPORT_LOSSES_H

#include "support/peers.h"

struct peer_loss {
    void (*apply)(struct peer *victim); /* The test must still call peer_kill(). */
    bool restarts;                      /* Another process then takes its place. */
    bool loses_host;                    /* These need the cluster topology, and a `clear`. */
};

extern const struct peer_loss killed, suspended, restarted, powered_off, partitioned, cardless;

#endif
