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
    const char *ports;      /* --ports */
    const char *transports; /* --transports */
    const char *wire;       /* --wire */
    uint32_t timeout_ms;    /* --timeout, or 0 */
    const char *operand;    /* NULL if there is none */
};

/* Which options a command takes. Each also takes those of the ones below it. */
enum find_options {
    FIND_DIAGNOSES,    /* --wire and --transports */
    FIND_RESOLVES = 2, /* --timeout */
    FIND_LISTS         /* --ports, --json and --help */
};

/* Returns CLI_CONTINUE, or the status to exit with. */
int find_read_arguments(int argc, char **argv, const char *help, enum find_options taken,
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
