/* The accepting end: from a stranger's first bytes to the session that its request belongs to. */
#ifndef VBI_ADMIT_H
#define VBI_ADMIT_H

#include "connect/wireup.h"

/* A TCP connection has come to @service's port, or to a rail listener if that is NULL. */
void vbi_admit_caller(struct vbi_socket *socket, void *service);
void vbi_caller_close(struct vbi_socket *socket);

/* A request that no rail knows has come to a UD queue pair. */
void vbi_admit_datagram(struct vbi_agent *agent, const struct vbi_message *request);

/* The handshake's action: give @rail its session, and say what follows. */
enum vbi_input vbi_admit(struct vbi_wireup *rail, const struct vbi_message *request);

#endif
