#include "connect/profile.h"

#include "base/error.h"

/* The flags of an address. */
enum {
    IS_IP = 1,
    LACKS_TCP = 2,
    LACKS_CM = 4
};

size_t vbi_profile_write(const struct vbi_profile *profile, uint8_t bytes[VBI_PROFILE_MAX])
{
    struct vbi_writer out = vbi_writer(bytes, VBI_PROFILE_MAX);
    vbi_write_magic(&out);
    VBI_PUT(&out, profile->incarnation);
    VBI_PUT(&out, profile->token);
    VBI_PUT(&out, profile->xrc_domain);
    VBI_PUT(&out, profile->tcp_port);
    VBI_PUT(&out, profile->cm_port);
    VBI_PUT(&out, profile->port_count);
    VBI_PUT(&out, profile->address_count);
    vbi_put_blob(&out, profile->host, strlen(profile->host));
    for (unsigned i = 0; i < profile->port_count; i++) {
        const struct vbi_profile_port *port = &profile->ports[i];
        vbi_port_name_write(&out, &port->name);
        VBI_PUT(&out, port->link);
        VBI_PUT(&out, port->is_active);
        VBI_PUT(&out, port->has_xrc);
        VBI_PUT(&out, port->queue_count);
        vbi_put_blob(&out, port->priorities, sizeof port->priorities);
    }
    for (unsigned i = 0; i < profile->address_count; i++) {
        const struct vbi_profile_address *address = &profile->addresses[i];
        vbi_put_bytes(&out, address->ip, sizeof address->ip);
        VBI_PUT(&out, address->pkey);
        VBI_PUT(&out, address->port);
        VBI_PUT(&out, address->gid_types);
        vbi_put_number(&out,
                       (address->is_ip ? IS_IP : 0) | (address->lacks_tcp ? LACKS_TCP : 0) |
                           (address->lacks_cm ? LACKS_CM : 0),
                       1);
    }
    return (size_t)(out.at - bytes);
}

static void read_port(struct vbi_reader *in, struct vbi_profile_port *port)
{
    vbi_port_name_read(in, &port->name);
    VBI_GET(in, port->link);
    VBI_GET(in, port->is_active);
    VBI_GET(in, port->has_xrc);
    VBI_GET(in, port->queue_count);
    size_t count; /* A later version may know more methods. */
    const uint8_t *priorities = vbi_get_blob(in, UINT8_MAX, &count);
    memcpy(port->priorities, priorities, VBI_MIN(count, sizeof port->priorities));
}

int vbi_profile_read(const uint8_t *bytes, size_t len, struct vbi_profile *profile)
{
    struct vbi_reader in = vbi_reader(bytes, len);
    memset(profile, 0, sizeof *profile);
    int rc = vbi_read_magic(&in);
    if (rc < 0)
        return rc;
    VBI_GET(&in, profile->incarnation);
    VBI_GET(&in, profile->token);
    VBI_GET(&in, profile->xrc_domain);
    VBI_GET(&in, profile->tcp_port);
    VBI_GET(&in, profile->cm_port);
    VBI_GET(&in, profile->port_count);
    VBI_GET(&in, profile->address_count);
    vbi_get_text(&in, profile->host, sizeof profile->host);
    in.bad |=
        profile->port_count > VBI_PROFILE_PORTS || profile->address_count > VBI_PROFILE_ADDRESSES;
    for (unsigned i = 0; i < profile->port_count && !in.bad; i++)
        read_port(&in, &profile->ports[i]);
    for (unsigned i = 0; i < profile->address_count && !in.bad; i++) {
        struct vbi_profile_address *address = &profile->addresses[i];
        vbi_get_bytes(&in, address->ip, sizeof address->ip);
        VBI_GET(&in, address->pkey);
        VBI_GET(&in, address->port);
        VBI_GET(&in, address->gid_types);
        unsigned flags = vbi_get_number(&in, 1);
        address->is_ip = flags & IS_IP;
        address->lacks_tcp = flags & LACKS_TCP;
        address->lacks_cm = flags & LACKS_CM;
        in.bad |= address->port >= profile->port_count && address->port != VBI_NO_PORT;
    }
    return in.bad ? vbi_fail(VB_EPEER, "protocol", "the peer's profile is malformed") : 0;
}
