/* Delivering what was sent when the process exits with a context still open. */
#pragma once

#include "transport/tcp/link.h"

/* Both without the iface's lock. */
void vbi_tcp_exit_add(struct vbi_tcp_iface *iface);
void vbi_tcp_exit_remove(struct vbi_tcp_iface *iface);
