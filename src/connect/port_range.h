/* The TCP port numbers that a context may pick for itself. */
#pragma once

#include <stdint.h>

/* All zeros leaves the choice to the system. */
struct vbi_port_range {
    uint16_t first, last;
};

/* Read "7500", "7500-7599" or "7500:7599". NULL and "auto" give zeros. */
int vbi_port_range_parse(const char *text, struct vbi_port_range *range);
