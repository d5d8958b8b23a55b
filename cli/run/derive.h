/* Defaults for what a topology file leaves out. The result is the same on every run. */
#ifndef CLI_RUN_DERIVE_H
#define CLI_RUN_DERIVE_H

#include "model/topology.h"

/* Each appends a record with its defaults to the last parent, or returns NULL at the limit. */
struct model_network *topology_add_network(struct model_topology *topology);
struct model_host *topology_add_host(struct model_topology *topology);
struct model_interface *topology_add_interface(struct model_topology *topology);
struct model_address *topology_add_address(struct model_topology *topology);
struct model_device *topology_add_device(struct model_topology *topology);
struct model_pci *topology_add_accelerator(struct model_topology *topology);
struct model_port *topology_add_port(struct model_topology *topology, enum model_link link);

/*
 * Complete the last port, once its interfaces point to it: P_Keys, IPoIB parents and the GID table.
 * @given is a table of MODEL_MAX_PORT_GIDS entries, or NULL to derive one. False if it does not
 * fit.
 */
bool topology_finish_port(struct model_topology *topology, const struct model_gid *given);

/* Give a LID to each InfiniBand port that has none. Returns the port left without, or NULL. */
const struct model_port *topology_assign_lids(struct model_topology *topology);

/* A GUID for the card at a real address, which no derived one equals. */
uint64_t topology_guid_of_address(struct model_ip ip);

#endif
