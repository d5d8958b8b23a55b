/*
 * A rail listener: a TCP port and an rdma_cm port that the system picks, and that profiles name.
 *
 * It also has the Unix socket of shm, which is open from the start.
 *
 * A group's ranks dial these. A listener's peers dial its own port instead, so these are only held
 * for when it closes. They are open from the start where its port is shared or rdma_cm cannot have
 * it. Services with the same bindings share one, and it closes after the last of their sessions.
 */
#pragma once

#include "connect/bindings.h"
#include "connect/tcp_listen.h"

struct vbi_rail_listener {
    struct vbi_agent *agent;
    struct vbi_node node;
    unsigned refs;
    int64_t needed_until;
    struct vbi_timer closer;
    struct vbi_bindings bindings;
    uint16_t tcp_port;                                   /* 0 if there is none */
    struct vbi_tcp_listener *tcp[VBI_PROFILE_ADDRESSES]; /* by binding; NULL where it failed */
    struct vbi_cm_listener *cm;
    bool is_tcp_open;
    struct vbi_tcp_listener *shm;
    uint64_t shm_name; /* 0 if there is none */
};

/* Take a reference to the rail listener with these bindings, binding its ports if need be. */
int vbi_rail_listener_get(struct vbi_agent *agent, const struct vbi_bindings *bindings,
                          struct vbi_rail_listener **listener);

/* Whether peers dial its TCP port: for tcp, or for oob unless @methods exclude that. */
bool vbi_rail_listener_needs_tcp(const struct vbi_agent *agent, const struct vbi_methods *methods);

/* Begin to listen on its TCP port, its rdma_cm port, or both. */
int vbi_rail_listener_open(struct vbi_rail_listener *listener, bool tcp, bool cm);

/* Drop a reference. The listener stays open for at least @linger_ns more. NULL does nothing. */
void vbi_rail_listener_drop(struct vbi_rail_listener *listener, int64_t linger_ns);

bool vbi_rail_listener_has_tcp_at(const struct vbi_rail_listener *listener, const uint8_t ip[16]);

/* The errno value that has kept a caller waiting at some time after @since, or 0. */
int vbi_rail_listener_shortage(const struct vbi_rail_listener *listener, int64_t since);

void vbi_rail_listeners_close(struct vbi_agent *agent);
