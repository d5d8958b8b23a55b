/* Callers: sockets that a listening one has accepted, until they belong to a wireup. */
#pragma once

#include "connect/service.h"
#include "connect/tcp.h"

/* A socket has come to @service's port, or to a rail listener if that is NULL. */
void vbi_caller_accept(struct vbi_socket *socket, void *service);

/* Close the sockets that have sent no request yet: those of @service, or all if that is NULL. */
void vbi_callers_close(struct vbi_agent *agent, const struct vbi_service *service);
