#include "connect/describe.h"

#include "base/log.h"
#include "connect/control.h"
#include "connect/methods/methods.h"
#include "connect/rail_listener.h"

static void offer_udcm(struct vbi_agent *agent, const vb_port *port, struct vbi_device *device,
                       struct vbi_profile_port *entry)
{
    const vb_pkey *pkey = vbi_find_pkey(port, entry->name.pkey);
    struct vbi_control *control;
    if (vbi_control_of_port(agent, device, port->number, pkey ? pkey->index : 0, &control) == 0)
        entry->name.control_qpn = vbi_ud_qpn(control->ud);
    else
        vbi_log("udcm is not offered on %s:%u: %s", device->name, port->number, vb_error());
}

/* Mark the addresses at which a method does not listen, and drop those that serve nothing. */
static void mark_addresses(const struct vbi_rail_listener *listener, struct vbi_profile *profile)
{
    unsigned kept = 0;
    for (unsigned i = 0; i < profile->address_count; i++) {
        struct vbi_profile_address address = profile->addresses[i];
        if (!vbi_rail_listener_has_tcp_at(listener, address.ip))
            address.flags |= VBI_LACKS_TCP;
        if (listener->cm && !vbi_cm_listener_covers(listener->cm, address.ip))
            address.flags |= VBI_LACKS_CM;
        if (address.port != VBI_NO_PORT || !(address.flags & VBI_LACKS_TCP))
            profile->addresses[kept++] = address;
    }
    profile->address_count = kept;
}

static struct vbi_listen_ports listen_ports(uint16_t own, uint16_t picked)
{
    return own && picked ? (struct vbi_listen_ports){own, picked}
                         : (struct vbi_listen_ports){picked, 0};
}

size_t vbi_describe(struct vbi_agent *agent, const struct vbi_terms *terms, uint64_t token,
                    bool in_group, uint8_t bytes[VBI_PROFILE_MAX])
{
    vbi_agent_refresh(agent, VBI_SNAPSHOT_AGE_NS);
    const struct vbi_rail_listener *listener = terms->rail_listener;
    struct vbi_profile profile = {
        .incarnation = agent->incarnation,
        .token = token,
        .xrc_domain = vbi_agent_xrc_domain(agent),
        .shm_name = listener->shm_name,
        .transports = agent->transports,
        .tcp = listen_ports(terms->own_tcp_port, listener->tcp_port),
        .cm =
            listen_ports(terms->own_cm_port, listener->cm ? vbi_cm_listener_port(listener->cm) : 0),
        .local_rank = terms->locality.local_rank,
        .rails = agent->worker->tuning.path.rails,
        .ports_epoch = agent->ports_epoch};
    snprintf(profile.host, sizeof profile.host, "%s", agent->host->name);

    /* A port that is down is listed too, so that peers can use it when it comes back. */
    struct vbi_own_ports own;
    struct vbi_device *devices[VBI_PROFILE_PORTS];
    vbi_terms_ports(agent, terms, false, &own, devices);
    vbi_profile_of_ports(&own, agent->host->other_addresses, terms->dialled, &profile);
    mark_addresses(listener, &profile);
    for (unsigned i = 0; i < own.count; i++) {
        struct vbi_profile_port *entry = &profile.ports[i];
        entry->name.card = devices[i]->index;
        entry->has_xrc = vbi_agent_has_xrc(agent, devices[i]);
        entry->queue_count = vbi_verbs_lane_count(agent->iface, devices[i]);
        for (int id = 0; id < VBI_METHODS; id++)
            entry->priorities[id] =
                vbi_method_priority(&terms->methods, id, in_group, entry->has_xrc);
        if (!entry->lacks_ud && entry->priorities[VBI_UDCM])
            offer_udcm(agent, own.at[i], devices[i], entry);
    }
    return vbi_profile_write(&profile, bytes);
}
