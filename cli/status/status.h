/* The three forms of `verbena status`. Each prints a list of contexts and gives an exit status. */
#ifndef CLI_STATUS_H
#define CLI_STATUS_H

#include "cli.h"
#include "rails.h"

#include <inttypes.h>
#include <stddef.h>
#include <string.h>

int status_print_text(const vb_status *list);
int status_print_json(const vb_status *list);
int status_print_metrics(const vb_status *list);

/* A number of vb_ep_info. The table ends with a NULL key. */
struct status_number {
    const char *key, *metric, *help;
    size_t offset;
};

extern const struct status_number status_numbers[];

/* False if the context could not tell it. */
bool status_read_number(const vb_status *context, const vb_ep_info *ep,
                        const struct status_number *number, uint64_t *value);

/* Whether its process has told that it runs under `verbena run`. */
bool status_on_fabric(const vb_status *context);

/* The rails that carry traffic, so none over shm and tcp. */
const vb_rail *status_rails(const vb_ep_info *ep);

/* When @call began to wait, in nanoseconds since 1970. */
uint64_t status_since_ns(const vb_status *context, const vb_blocked_call *call);

#endif
