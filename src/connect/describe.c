#include "connect/describe.h"

#include "base/log.h"
#include "connect/control.h"
#include "connect/methods/methods.h"
#include "connect/rail_listener.h"

/* So that one port with many addresses leaves room for the others. */
enum {
    ADDRESSES_PER_PORT = 12
};

struct description {
    struct vbi_agent *agent;
    const struct vbi_terms *terms;
    bool in_group;
    struct vbi_profile profile;
};

static uint8_t gid_types_of(const vb_port *port, const uint8_t raw[16])
{
    uint8_t types = 0;
    VBI_WALK (gid, port->gids)
        types |= memcmp(gid->raw, raw, sizeof gid->raw) ? 0 : 1u << gid->type;
    return types;
}

static void add_address(struct vbi_profile *profile, const struct vbi_profile_address *address)
{
    unsigned of_port = 0;
    for (unsigned i = 0; i < profile->address_count; i++) {
        const struct vbi_profile_address *other = &profile->addresses[i];
        if (other->port == address->port &&
            (++of_port == ADDRESSES_PER_PORT || !memcmp(other->ip, address->ip, sizeof other->ip)))
            return;
    }
    if (profile->address_count < VBI_PROFILE_ADDRESSES)
        profile->addresses[profile->address_count++] = *address;
}

/* Link-local addresses go last, over all ports, to be the ones left out if there are too many. */
static void add_addresses(struct description *self, const vb_port *port, uint8_t index,
                          bool link_local)
{
    const struct vbi_rail_listener *listener = self->terms->rail_listener;
    VBI_WALK (address, port->addresses) {
        struct vbi_profile_address entry = {
            .pkey = address->pkey, .port = index, .flags = VBI_IS_IP};
        vbi_ip_from_sockaddr(address->sockaddr, entry.ip);
        entry.gid_types = gid_types_of(port, entry.ip);
        entry.flags |=
            (vbi_rail_listener_has_tcp_at(listener, entry.ip) ? 0 : VBI_LACKS_TCP) |
            (listener->cm && !vbi_cm_listener_covers(listener->cm, entry.ip) ? VBI_LACKS_CM : 0);
        if (vbi_ip_is_link_local(entry.ip) == link_local &&
            vbi_address_selected(self->agent->ports, address) &&
            vbi_address_selected(self->terms->ports, address))
            add_address(&self->profile, &entry);
    }
    VBI_WALK (gid, port->gids) {
        struct vbi_profile_address entry = {.port = index,
                                            .gid_types = gid_types_of(port, gid->raw)};
        memcpy(entry.ip, gid->raw, sizeof entry.ip);
        if (link_local && port->link == VB_LINK_ROCE && vbi_ip_is_link_local(gid->raw))
            add_address(&self->profile, &entry);
    }
}

static void add_management_addresses(struct description *self)
{
    VBI_WALK (address, self->agent->host->other_addresses) {
        struct vbi_profile_address entry = {.port = VBI_NO_PORT, .flags = VBI_IS_IP};
        vbi_ip_from_sockaddr(address->sockaddr, entry.ip);
        if (!vbi_ip_is_link_local(entry.ip) && strcmp(address->interface, "lo") != 0 &&
            vbi_rail_listener_has_tcp_at(self->terms->rail_listener, entry.ip))
            add_address(&self->profile, &entry);
    }
}

/* A port that is down is listed too, so that peers can use it when it comes back. */
static void add_port(struct description *self, const vb_port *port, struct vbi_device *device)
{
    struct vbi_agent *agent = self->agent;
    struct vbi_profile_port *entry = &self->profile.ports[self->profile.port_count++];
    *entry = (struct vbi_profile_port){.link = port->link,
                                       .is_active = !port->problem,
                                       .has_xrc = vbi_agent_has_xrc(agent, device),
                                       .queue_count = vbi_verbs_lane_count(agent->iface, device)};
    vbi_port_name(port, device, &entry->name);
    for (int id = 0; id < VBI_METHODS; id++)
        entry->priorities[id] =
            vbi_method_priority(&self->terms->methods, id, self->in_group, entry->has_xrc);
    if (device->iwarp || !entry->priorities[VBI_UDCM])
        return;
    struct vbi_control *control;
    if (vbi_control_of_port(agent, device, port->number, 0, &control) == 0)
        entry->name.control_qpn = vbi_ud_qpn(control->ud);
    else
        vbi_log("udcm is not offered on %s:%u: %s", device->name, port->number, vb_error());
}

size_t vbi_describe(struct vbi_agent *agent, const struct vbi_terms *terms, uint64_t token,
                    bool in_group, uint8_t bytes[VBI_PROFILE_MAX])
{
    vbi_agent_refresh(agent, VBI_SNAPSHOT_AGE_NS);
    const struct vbi_rail_listener *listener = terms->rail_listener;
    struct description self = {agent,
                               terms,
                               in_group,
                               {.incarnation = agent->incarnation,
                                .token = token,
                                .xrc_domain = vbi_verbs_xrc_domain(agent->iface),
                                .tcp_port = listener->tcp_port,
                                .cm_port = listener->cm ? vbi_cm_listener_port(listener->cm) : 0}};
    snprintf(self.profile.host, sizeof self.profile.host, "%s", agent->host->name);
    const vb_port *ports[VBI_PROFILE_PORTS];
    uint8_t count = 0;
    VBI_WALK_PORTS (port, agent->host) {
        struct vbi_device *device = vbi_agent_device(agent, port, terms->ports);
        if (device && count < VBI_PROFILE_PORTS)
            add_port(&self, ports[count++] = port, device);
    }
    for (uint8_t i = 0; i < count; i++)
        add_addresses(&self, ports[i], i, false);
    add_management_addresses(&self);
    for (uint8_t i = 0; i < count; i++)
        add_addresses(&self, ports[i], i, true);
    return vbi_profile_write(&self.profile, bytes);
}
