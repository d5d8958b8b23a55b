/* Where topologies come from. Each function fills in a zeroed structure. */
#ifndef CLI_RUN_TOPOLOGIES_H
#define CLI_RUN_TOPOLOGIES_H

#include "model/topology.h"

/* The words for enum model_link, ending in NULL. */
extern const char *const topology_link_names[];

/* This machine as one host, with device vb0 and one port of @link. */
void topology_of_machine(struct model_topology *topology, enum model_link link);

/* Read a file. On failure, print the file, line and cause, and return false. */
bool topology_of_file(struct model_topology *topology, const char *path);

/* The same for a preset's name or else a path. */
bool topology_by_name(struct model_topology *topology, const char *name);

#endif
