/* How many datagrams the port of a --wire fabric has refused, for `verbena doctor`. */
#ifndef FABRIC_PACKET_DROPS_H
#define FABRIC_PACKET_DROPS_H

#include "model/ip.h"

enum drop_cause {
    DROP_BAD_ICRC,
    DROP_MALFORMED,
    DROP_CAUSE_COUNT
};

struct drops {
    uint64_t count;
    struct model_ip last_source;
};

/* Map the fabric's counts, creating them if need be. Returns 0 or an errno value. */
int drops_open(void);

/* These need drops_open(). */
void drops_add(enum drop_cause cause, struct model_ip source);
struct drops drops_read(enum drop_cause cause);

#endif
