/* What `info`, `resolve` and `doctor` share. */
#ifndef CLI_FIND_FIND_H
#define CLI_FIND_FIND_H

#include "report.h"

#include <verbena.h>

/* Loop over one of the library's lists. */
#define FIND_EACH(item, first) \
    for (__typeof__ (&*(first))(item) = (first); (item); (item) = (item)->next)

struct find_arguments {
    bool json;
    const char *ports;   /* --ports */
    uint32_t timeout_ms; /* --timeout, or 0 */
    const char *operand; /* NULL if there is none */
};

/*
 * Returns CLI_CONTINUE, or the status to exit with. --timeout is for commands that contact a peer.
 */
int find_read_arguments(int argc, char **argv, const char *help, bool takes_timeout,
                        struct find_arguments *arguments);

/* "mlx5_0:1" */
struct report_text find_port_name(const vb_port *port);

/* A key for JSON output, and a label for text output. */
struct find_term {
    const char *key, *label;
};

const struct find_term *find_link(uint32_t link);
const struct find_term *find_gid_type(uint32_t type);

#endif
