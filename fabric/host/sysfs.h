/* What the views (views.h) hold, in the kernel's layout and formats. */
#ifndef FABRIC_HOST_SYSFS_H
#define FABRIC_HOST_SYSFS_H

#include "host/view_folder.h"

void sysfs_write_functions(const struct view_folder *root);
void sysfs_write_pci_bus(const struct view_folder *root);
void sysfs_write_card_class(const struct view_folder *root);
void sysfs_write_uverbs_class(const struct view_folder *root);
void sysfs_write_rdma_cm(const struct view_folder *root);
void sysfs_write_rdma_cm_link(const struct view_folder *root);
void sysfs_write_rdma_cm_settings(const struct view_folder *root);
void sysfs_write_device_files(const struct view_folder *root);
void sysfs_write_net_class(const struct view_folder *root);
void sysfs_write_virtual_links(const struct view_folder *root);
void sysfs_write_routes(const struct view_folder *root);
void sysfs_write_arp_settings(const struct view_folder *root);

/* Bring up to date the counters that @name is or lies in; with NULL, all in the tree at @root. */
void sysfs_refresh_counters(const char *root, const char *name);

#endif
