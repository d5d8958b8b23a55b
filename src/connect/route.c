#include "connect/route.h"

enum {
    HOP_LIMIT = 64
};

void vbi_port_name(const vb_port *port, const struct vbi_device *device, struct vbi_port_name *name)
{
    *name = (struct vbi_port_name){.guid = port->guid,
                                   .lid = port->lid,
                                   .pkey = port->pkey,
                                   .mtu = port->mtu,
                                   .card = device->index,
                                   .number = port->number,
                                   .needs_grh = port->needs_grh};
    if (port->gids) {
        memcpy(name->gid, port->gids->raw, sizeof name->gid);
        name->gid_type = port->gids->type;
    }
}

const vb_gid *vbi_find_gid(const vb_port *port, const uint8_t raw[16], unsigned type)
{
    VBI_WALK (gid, port->gids) {
        if (gid->type == type && !memcmp(gid->raw, raw, sizeof gid->raw))
            return gid;
    }
    return NULL;
}

static int find_pkey_index(const vb_port *port, uint16_t pkey)
{
    VBI_WALK (entry, port->pkeys) {
        if (!((entry->value ^ pkey) & VBI_PKEY_BASE))
            return entry->index;
    }
    if (port->link != VB_LINK_IB)
        return 0;
    return vbi_fail(VB_EUNREACH, "no-route",
                    "%s:%u is not in partition 0x%04x; ask the fabric's administrator to add it",
                    port->device->name, port->number, pkey);
}

/* A VLAN or tunnel may have the same GID, and the entry decides which interface sends. */
static const vb_gid *source_gid(const vb_port *port, const struct vbi_port_name *from,
                                const struct vbi_port_name *to)
{
    const vb_address *address = vbi_address_toward(port, from->gid, to->gid);
    VBI_WALK (gid, port->gids) {
        if (address && gid->interface == address->interface && gid->type == from->gid_type &&
            !memcmp(gid->raw, from->gid, sizeof gid->raw))
            return gid;
    }
    return vbi_find_gid(port, from->gid, from->gid_type);
}

int vbi_path_make(const vb_port *port, const struct vbi_port_name *from,
                  const struct vbi_port_name *to, uint8_t service_level, struct vbi_path *path)
{
    const vb_gid *gid = source_gid(port, from, to);
    if (!gid)
        return vbi_fail(VB_EUNREACH, "no-gid", "%s:%u no longer has GID %s", port->device->name,
                        port->number, VBI_GID_TEXT(from->gid));
    int pkey_index = find_pkey_index(port, from->pkey);
    VBI_TRY(pkey_index);
    bool is_ib = port->link == VB_LINK_IB;
    *path = (struct vbi_path){
        .gid_index = gid->index,
        .hop_limit = HOP_LIMIT,
        .peer_lid = is_ib ? to->lid : 0,
        .service_level = service_level,
        .is_global =
            !is_ib || port->needs_grh || to->needs_grh || memcmp(from->gid, to->gid, 8) != 0,
        .port = port->number,
        .speed_mbps = port->speed_mbps,
        .guid = port->guid,
        .peer_guid = to->guid,
        .mtu = VBI_MIN(port->mtu, to->mtu),
        .peer_mtu = to->mtu,
        .pkey = from->pkey,
        .pkey_index = pkey_index,
    };
    memcpy(path->gid, from->gid, sizeof path->gid);
    memcpy(path->peer_gid, to->gid, sizeof to->gid);
    return 0;
}
