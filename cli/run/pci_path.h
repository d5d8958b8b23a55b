/* The `pci` key of a topology file. */
#ifndef CLI_RUN_PCI_PATH_H
#define CLI_RUN_PCI_PATH_H

#include "model/topology.h"
#include "run/document.h"

/* Read a path such as 10:01.0/11:00.0 into @pci. Without @node, leave it as it is. */
bool pci_path_read(const struct document *document, const yaml_node_t *node, struct model_pci *pci);

/* Check that the host's newest function, @pci, makes one tree with those before it. */
bool pci_path_check(const struct document *document, const yaml_node_t *node,
                    const struct model_topology *topology, const struct model_host *host,
                    const struct model_pci *pci);

#endif
