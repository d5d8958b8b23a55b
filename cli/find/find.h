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

/* Returns CLI_GO_ON, or the status to exit with. Only commands that reach out take --timeout. */
int find_read_arguments(int argc, char **argv, const char *help, bool reaches_out,
                        struct find_arguments *arguments);

/* "mlx5_0:1" */
struct report_word find_port_name(const vb_port *port);

/* Each has a key for JSON and words for people. */
struct find_term {
    const char *key, *words;
};

const struct find_term *find_link(uint32_t link);
const struct find_term *find_gid_type(uint32_t type);

#endif
