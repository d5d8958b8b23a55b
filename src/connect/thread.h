/* Starting and stopping the private thread, and telling its parts when ports change. */
#pragma once

#include "connect/agent.h"

struct vbi_agent_settings {
    const char *ports;
    struct vbi_methods methods;
    uint8_t transports;
    struct vbi_port_range tcp_ports;
};

/* Takes over @host. Neither call needs the lock, and after a failure too the second must follow. */
int vbi_agent_open(struct vbi_agent *agent, struct vbi_worker *worker, const vb_host *host,
                   const struct vbi_agent_settings *settings);

/* Ends every session and stops the thread. Notices may remain, and need their owner's attention. */
void vbi_agent_stop(struct vbi_agent *agent);
void vbi_agent_close(struct vbi_agent *agent);
