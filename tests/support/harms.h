/* The ways in which a peer can be lost. */
#ifndef SUPPORT_HARMS_H
#define SUPPORT_HARMS_H

#include "support/peers.h"

struct harm {
    void (*strike)(struct peer *victim); /* It is still to be ended, by peer_kill(). */
    bool restarts;                       /* Another process then takes its place. */
    bool takes_host;                     /* These need the cluster topology, and a `clear`. */
};

extern const struct harm killed, suspended, restarted, powered_off, partitioned, cardless;

#endif
