#include "connect/profile.h"

static void wire_port(struct vbi_wire *wire, struct vbi_profile_port *port, unsigned pkey_count)
{
    vbi_port_name_wire(wire, &port->name);
    VBI_FIELD(wire, port->speed_mbps);
    VBI_FIELD(wire, port->label);
    VBI_FIELD(wire, port->link);
    VBI_FIELD(wire, port->is_active);
    VBI_FIELD(wire, port->lacks_ud);
    VBI_FIELD(wire, port->has_xrc);
    VBI_FIELD(wire, port->queue_count);
    vbi_wire_bytes(wire, port->pkeys, (pkey_count + 7) / 8);
    struct vbi_bytes priorities = {port->priorities, sizeof port->priorities};
    vbi_wire_blob(wire, &priorities, UINT8_MAX);
    if (wire->is_reader) /* A later version may know more methods. */
        memcpy(port->priorities, priorities.at, VBI_MIN(priorities.len, sizeof port->priorities));
}

static void wire_profile(struct vbi_wire *wire, struct vbi_profile *profile)
{
    VBI_FIELD(wire, profile->incarnation);
    VBI_FIELD(wire, profile->token);
    VBI_FIELD(wire, profile->xrc_domain);
    VBI_FIELD(wire, profile->shm_name);
    VBI_FIELD(wire, profile->transports);
    VBI_FIELD(wire, profile->tcp.open);
    VBI_FIELD(wire, profile->cm.open);
    VBI_FIELD(wire, profile->tcp.spare);
    VBI_FIELD(wire, profile->cm.spare);
    VBI_FIELD(wire, profile->local_rank);
    VBI_FIELD(wire, profile->rails);
    VBI_FIELD(wire, profile->ports_epoch);
    VBI_FIELD(wire, profile->pkey_count);
    VBI_FIELD(wire, profile->port_count);
    VBI_FIELD(wire, profile->address_count);
    vbi_wire_text(wire, profile->host, sizeof profile->host);
    wire->bad |= profile->port_count > VBI_PROFILE_PORTS ||
                 profile->address_count > VBI_PROFILE_ADDRESSES ||
                 profile->pkey_count > VBI_PROFILE_PKEYS;
    for (unsigned i = 0; i < profile->pkey_count && !wire->bad; i++)
        VBI_FIELD(wire, profile->pkeys[i]);
    for (unsigned i = 0; i < profile->port_count && !wire->bad; i++)
        wire_port(wire, &profile->ports[i], profile->pkey_count);
    for (unsigned i = 0; i < profile->address_count && !wire->bad; i++) {
        struct vbi_profile_address *address = &profile->addresses[i];
        vbi_wire_bytes(wire, address->ip, sizeof address->ip);
        VBI_FIELD(wire, address->pkey);
        VBI_FIELD(wire, address->interface);
        VBI_FIELD(wire, address->port);
        VBI_FIELD(wire, address->gid_types);
        VBI_FIELD(wire, address->flags);
        wire->bad |=
            wire->is_reader && address->port >= profile->port_count && address->port != VBI_NO_PORT;
    }
}

size_t vbi_profile_write(const struct vbi_profile *profile, uint8_t bytes[VBI_PROFILE_MAX])
{
    for (struct vbi_profile fitting = *profile;; fitting.address_count--) {
        struct vbi_wire out = vbi_writer(bytes, VBI_PROFILE_MAX);
        vbi_write_magic(&out);
        wire_profile(&out, &fitting);
        if (!out.bad || !fitting.address_count)
            return (size_t)(out.at - bytes);
    }
}

int vbi_profile_read(const uint8_t *bytes, size_t len, struct vbi_profile *profile)
{
    struct vbi_wire in = vbi_reader(bytes, len);
    memset(profile, 0, sizeof *profile);
    VBI_TRY(vbi_read_magic(&in));
    wire_profile(&in, profile);
    return in.bad ? vbi_fail(VB_EPEER, "protocol", "the peer's profile is malformed") : 0;
}
