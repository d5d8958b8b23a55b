/* Breaking a process's own TCP connections, as a firewall or a port forwarder that restarts does.
 */
#ifndef SUPPORT_BROKEN_SOCKETS_H
#define SUPPORT_BROKEN_SOCKETS_H

#include <signal.h>
#include <stdint.h>

#define BREAK_SOCKETS SIGUSR1

/* From now on, BREAK_SOCKETS resets about half of this process's TCP connections. */
void allow_broken_sockets(uint64_t seed);

#endif
