/* A virtual host's /proc/net/route, in the kernel's format. */
#ifndef FABRIC_HOST_PROC_NET_H
#define FABRIC_HOST_PROC_NET_H

#include "host/view_folder.h"

void proc_net_write_routes(const struct view_folder *root);

#endif
