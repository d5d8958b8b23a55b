/* A virtual host's /proc/net/route, in the kernel's format. */
#ifndef FABRIC_HOST_PROC_NET_H
#define FABRIC_HOST_PROC_NET_H

#include "host/views.h"

void proc_net_write_routes(const struct view_folder *root);

/* /proc/net is a link into the process's own directory. Turn a name there back, if a view has it.
 */
void proc_net_shorten(char *name);

#endif
