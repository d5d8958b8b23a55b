/* The connection methods: how each dials, and how requests reach it. */
#pragma once

#include "connect/bindings.h"
#include "connect/tcp.h"
#include "connect/wireup.h"

extern const struct vbi_method vbi_udcm, vbi_rdmacm, vbi_oob, vbi_by_shm, vbi_by_tcp;

/* The handler of vbi_agent_events.received. A request for no known wireup begins a handshake. */
void vbi_udcm_receive(struct vbi_agent *agent, struct vbi_wireup *wireup,
                      const struct vbi_message *message);

/* Takes over @socket, whose ATTACH has named it as the data socket of the wireup @name. */
void vbi_tcp_take_data_socket(struct vbi_agent *agent, struct vbi_socket *socket, uint64_t name);

/*
 * Bind those of @bindings that rdma_cm takes, or store NULL. Port 0 picks a free one. With an iWARP
 * card it listens at once, since only that shows whether TCP has the port.
 */
int vbi_cm_bind(struct vbi_agent *agent, const struct vbi_bindings *bindings, uint16_t port,
                uint64_t token, struct vbi_cm_listener **listener);
int vbi_cm_listener_start(struct vbi_cm_listener *listener);

/* Whether it serves every port, which one with a given number does not on iWARP. */
bool vbi_cm_listener_is_whole(const struct vbi_cm_listener *listener);
uint16_t vbi_cm_listener_port(const struct vbi_cm_listener *listener);
bool vbi_cm_listener_covers(const struct vbi_cm_listener *listener, const uint8_t ip[16]);

/* NULL does nothing. */
void vbi_cm_listener_close(struct vbi_cm_listener *listener);
void vbi_cm_close(struct vbi_agent *agent);
