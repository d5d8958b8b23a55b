#include "connect/agent.h"

#include "discover/host.h"
#include "transport/verbs/snapshot.h"

/* An event of a port asks for an age of 0. A snapshot that then fails stays due. */
void vbi_agent_refresh(struct vbi_agent *agent, int64_t max_age_ns)
{
    if (!max_age_ns)
        agent->refreshed_at = 0;
    if (agent->refreshed_at && vbi_now() - agent->refreshed_at < max_age_ns)
        return;
    const vb_host *host;
    int rc = agent->iface ? vbi_verbs_discover(agent->worker->domain, agent->host,
                                               !agent->refreshed_at, &host)
                          : vbi_discover_network(&host);
    if (rc < 0)
        return;
    vb_host_free(agent->host);
    agent->host = host;
    agent->refreshed_at = vbi_now();
}

struct vbi_device *vbi_agent_device(struct vbi_agent *agent, const vb_port *port, const char *ports)
{
    if (!port || !vbi_port_selected(agent->ports, port) || !vbi_port_selected(ports, port))
        return NULL;
    struct vbi_device *device = vbi_domain_device(agent->worker->domain, port->device->name);
    return device && !agent->cards[device->index].is_dead ? device : NULL;
}

const vb_port *vbi_agent_port(const struct vbi_agent *agent, unsigned card, unsigned number)
{
    const struct vbi_domain *domain = agent->worker->domain;
    if (card >= domain->device_count || agent->cards[card].is_dead)
        return NULL;
    VBI_WALK_PORTS (port, agent->host) {
        if (port->number == number && !strcmp(port->device->name, domain->devices[card]->name))
            return port;
    }
    return NULL;
}

uint64_t vbi_agent_xrc_domain(const struct vbi_agent *agent)
{
    return agent->iface ? vbi_verbs_xrc_domain(agent->iface) : 0;
}

bool vbi_agent_has_xrc(const struct vbi_agent *agent, const struct vbi_device *device)
{
    return vbi_agent_xrc_domain(agent) && device->capabilities & VB_CAN_XRC;
}

struct vbi_device *vbi_agent_working_device(struct vbi_agent *agent, const char *ports)
{
    struct vbi_device *device = NULL;
    VBI_WALK_PORTS (port, agent->host)
        if (!device && !port->problem)
            device = vbi_agent_device(agent, port, ports);
    return device;
}
