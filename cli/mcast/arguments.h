/* The command line of `verbena mcast`. */
#ifndef CLI_MCAST_ARGUMENTS_H
#define CLI_MCAST_ARGUMENTS_H

#include "report.h"

#include <verbena.h>

struct mcast_arguments {
    char group[300]; /* as vb_multicast_join() takes it */
    vb_multicast_options options;
    struct report_text bound; /* the address behind -b */
    uint64_t members, count, size;
    uint64_t rate;       /* packets a second, or 0 */
    uint32_t timeout_ms; /* 0 for none */
    bool sends, probes, json;
};

/* Returns CLI_CONTINUE, or the status to exit with. */
int mcast_read_arguments(int argc, char **argv, struct mcast_arguments *arguments);

#endif
