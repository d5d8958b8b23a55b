/* Where devices are in the PCI tree, as sysfs shows it. */
#pragma once

#include <limits.h>

struct vbi_pci_place {
    char path[PATH_MAX]; /* in sysfs; "" if it is not known */
    int numa_node;       /* -1 if it is not known */
};

/* Find the device with this @address, in any of the ways in which tools print one. */
int vbi_pci_find(const char *address, struct vbi_pci_place *place);

/* Higher for a @card that shares more bridges with @place, and then for one on its NUMA node. */
unsigned vbi_pci_nearness(const struct vbi_pci_place *place, const char *card);
