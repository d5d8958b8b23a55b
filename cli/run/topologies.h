/* Where topologies come from. Each function fills in a zeroed structure. */
#ifndef CLI_RUN_TOPOLOGIES_H
#define CLI_RUN_TOPOLOGIES_H

#include "model/topology.h"
#include "run/machine.h"

/* The words for enum model_link, ending in NULL. */
extern const char *const topology_link_names[];

/* Read a file. On failure, print the file, line and cause, and return false. */
bool topology_of_file(struct model_topology *topology, const char *path);

/* The same for a preset's name or else a path. */
bool topology_by_name(struct model_topology *topology, const char *name);

/* This machine with one RoCE port, whose packets leave from @address. */
void topology_of_wire(struct model_topology *topology, const struct machine_address *address);

#endif
