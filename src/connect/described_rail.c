#include "connect/described_rail.h"

static bool describe(struct vbi_wireup *wireup, const vb_port *port,
                     const struct vbi_port_name *from, const struct vbi_port_name *to)
{
    struct vbi_agent *agent = wireup->agent;
    struct vbi_device *card = vbi_agent_device(agent, port, wireup->session->terms.ports);
    if (!card)
        return false;
    struct vbi_port_name own;
    vbi_port_name(agent, port, card, &own);
    if (vbi_path_make(port, from ? from : &own, to ? to : &(struct vbi_port_name){0},
                      &wireup->path) < 0)
        return false;
    if (!to)
        wireup->path.mtu = own.mtu;
    vbi_path_obey(agent, &wireup->path);
    wireup->described_card = card;
    wireup->route.from = to ? *from : (struct vbi_port_name){0};
    return true;
}

void vbi_rail_describe(struct vbi_wireup *wireup, const struct vbi_port_name *from,
                       const struct vbi_port_name *to)
{
    struct vbi_agent *agent = wireup->agent;
    if (from->number && to->number &&
        describe(wireup, vbi_agent_port(agent, from->card, from->number), from, to))
        return;
    wireup->route.from = (struct vbi_port_name){0};
    for (int works = 1; works >= 0; works--)
        VBI_WALK_PORTS (port, agent->host)
            if ((port->problem ? 0 : 1) == works && describe(wireup, port, NULL, NULL))
                return;
}
