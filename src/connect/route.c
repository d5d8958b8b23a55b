#include "connect/route.h"

#include "discover/routing.h"

enum {
    HOP_LIMIT = 64
};

void vbi_port_name(const struct vbi_agent *agent, const vb_port *port,
                   const struct vbi_device *device, struct vbi_port_name *name)
{
    *name = vbi_name_of_port(port, &agent->worker->tuning.path);
    name->card = device->index;
}

/* A VLAN or tunnel may have the same GID, and the entry decides which interface sends. */
static const vb_gid *source_gid(const vb_port *port, const struct vbi_port_name *from,
                                const struct vbi_port_name *to)
{
    const vb_address *address =
        from->interface ? NULL : vbi_address_toward(port, from->gid, to->gid);
    uint16_t interface = address ? vbi_label(address->interface) : from->interface;
    const vb_gid *best = NULL;
    VBI_WALK (gid, port->gids) {
        if (gid->type == from->gid_type && !memcmp(gid->raw, from->gid, sizeof gid->raw) &&
            (!best || vbi_label(gid->interface) == interface))
            best = gid;
    }
    return best;
}

int vbi_path_make(const vb_port *port, const struct vbi_port_name *from,
                  const struct vbi_port_name *to, struct vbi_path *path)
{
    const vb_gid *gid = source_gid(port, from, to);
    if (!gid)
        return vbi_fail(VB_EUNREACH, "no-gid", "%s:%u no longer has GID %s", port->device->name,
                        port->number, VBI_GID_TEXT(from->gid));
    const vb_pkey *pkey = vbi_find_pkey(port, from->pkey);
    bool is_ib = port->link == VB_LINK_IB;
    if (is_ib && !pkey)
        return vbi_fail(
            VB_EUNREACH, "no-route",
            "%s:%u is not in partition 0x%04x; ask the fabric's administrator to add it",
            port->device->name, port->number, from->pkey);
    *path = (struct vbi_path){
        .gid_index = gid->index,
        .hop_limit = HOP_LIMIT,
        .peer_lid = is_ib ? to->lid : 0,
        .is_global =
            !is_ib || port->needs_grh || to->needs_grh || memcmp(from->gid, to->gid, 8) != 0,
        .port = port->number,
        .speed_mbps = port->speed_mbps,
        .guid = port->guid,
        .peer_guid = to->guid,
        .mtu = VBI_MIN(port->mtu, to->mtu),
        .peer_mtu = to->mtu,
        .pkey = pkey ? pkey->value : from->pkey,
        .pkey_index = pkey ? pkey->index : 0,
    };
    memcpy(path->gid, from->gid, sizeof path->gid);
    memcpy(path->peer_gid, to->gid, sizeof to->gid);
    return 0;
}

bool vbi_path_is_routed(const vb_port *port, const struct vbi_path *path)
{
    return port->link == VB_LINK_IB && memcmp(path->gid, path->peer_gid, 8) != 0;
}

void vbi_path_obey(const struct vbi_agent *agent, struct vbi_path *path)
{
    const struct vbi_path_settings *settings = &agent->worker->tuning.path;
    if (settings->traffic_class != VBI_NOT_SET)
        path->traffic_class = settings->traffic_class;
    if (settings->service_level != VBI_NOT_SET)
        path->service_level = settings->service_level;
    path->mtu = VBI_MIN(path->mtu, settings->mtu);
    path->ack_timeout = settings->ack_timeout;
}
