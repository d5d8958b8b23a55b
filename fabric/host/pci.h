/* A host's PCI tree in sysfs: root complexes, bridges, and the functions behind them. */
#ifndef FABRIC_HOST_PCI_H
#define FABRIC_HOST_PCI_H

#include "host/view_folder.h"
#include "model/topology.h"

#define PCI_ROOT_PREFIX "pci" MODEL_PCI_DOMAIN ":"
#define PCI_FIRST_ROOT PCI_ROOT_PREFIX "00" /* every host has this one */

struct pci_text {
    char text[sizeof PCI_FIRST_ROOT + MODEL_MAX_PCI_DEPTH * sizeof MODEL_PCI_DOMAIN ":00:00.0"];
};

/* A function's address; its directory from /sys/devices; and the way from there back to /sys. */
struct pci_text pci_address(const struct model_pci *pci);
struct pci_text pci_directory(const struct model_pci *pci);
struct pci_text pci_way_to_sys(const struct model_pci *pci);

/* In /sys/devices: write all but the cards; then each card's @function, which is left to fill. */
void pci_write_tree(const struct view_folder *root);
void pci_write_function(const struct view_folder *root, const struct model_pci *pci, unsigned class,
                        struct view_folder *function);

/* The same two for the links in /sys/bus/pci/devices. */
void pci_link_tree(const struct view_folder *root);
void pci_link_function(const struct view_folder *root, const struct model_pci *pci);

#endif
