#include "discover/peer.h"

#include "base/util.h"
#include "discover/selector.h"

enum {
    MANAGEMENT_ADDRESSES = 12
};

static bool is_allowed(const struct vbi_path_settings *settings, uint16_t pkey)
{
    return !settings->pkey || vbi_same_partition(pkey, settings->pkey);
}

bool vbi_own_address_is_usable(const struct vbi_own_ports *own, const vb_address *address)
{
    return vbi_address_selected(own->selectors[0], address) &&
           vbi_address_selected(own->selectors[1], address) &&
           (address->port->link != VB_LINK_IB || is_allowed(own->settings, address->pkey));
}

bool vbi_profile_address_takes_tcp(const struct vbi_profile_address *address)
{
    return address->flags & VBI_IS_IP && !(address->flags & VBI_LACKS_TCP) &&
           !vbi_ip_is_link_local(address->ip);
}

uint16_t vbi_label(const char *name)
{
    return name ? vbi_hash(0, name, strlen(name)) % UINT16_MAX + 1 : 0;
}

uint16_t vbi_port_label(const vb_port *port)
{
    return vbi_label(port->device->name) + port->number;
}

struct vbi_port_name vbi_name_of_port(const vb_port *port, const struct vbi_path_settings *settings)
{
    const vb_pkey *pkey = vbi_default_pkey(port, settings->pkey);
    struct vbi_port_name name = {.guid = port->guid,
                                 .lid = port->lid,
                                 .pkey = pkey ? pkey->value : port->pkey,
                                 .mtu = VBI_MIN(port->mtu, settings->mtu),
                                 .number = port->number,
                                 .needs_grh = port->needs_grh};
    if (port->gids) {
        memcpy(name.gid, port->gids->raw, sizeof name.gid);
        name.gid_type = port->gids->type;
    }
    return name;
}

static void add_pkey(struct vbi_profile *profile, struct vbi_profile_port *port, uint16_t pkey)
{
    unsigned i = 0;
    while (i < profile->pkey_count && profile->pkeys[i] != pkey)
        i++;
    if (i == VBI_PROFILE_PKEYS)
        return;
    profile->pkeys[i] = pkey;
    profile->pkey_count += i == profile->pkey_count;
    port->pkeys[i / 8] |= 1u << i % 8;
}

uint16_t vbi_profile_find_pkey(const struct vbi_profile *profile,
                               const struct vbi_profile_port *port, uint16_t pkey)
{
    uint16_t best = 0;
    for (unsigned i = 0; i < profile->pkey_count; i++)
        if (port->pkeys[i / 8] & 1u << i % 8 && vbi_same_partition(profile->pkeys[i], pkey))
            best = VBI_MAX(best, profile->pkeys[i]);
    return best;
}

static void add_port(const struct vbi_own_ports *own, const vb_port *port,
                     struct vbi_profile *profile)
{
    struct vbi_profile_port *entry = &profile->ports[profile->port_count++];
    *entry = (struct vbi_profile_port){.name = vbi_name_of_port(port, own->settings),
                                       .speed_mbps = port->speed_mbps,
                                       .label = vbi_port_label(port),
                                       .link = port->link,
                                       .is_active = !port->problem,
                                       .lacks_ud = !(port->capabilities & VB_CAN_UD)};
    VBI_WALK (pkey, port->pkeys) {
        if (port->link == VB_LINK_IB && is_allowed(own->settings, pkey->value))
            add_pkey(profile, entry, pkey->value);
    }
}

static void add_address(struct vbi_profile *profile, const struct vbi_profile_address *address)
{
    for (unsigned i = 0; i < profile->address_count; i++) {
        const struct vbi_profile_address *other = &profile->addresses[i];
        if (other->port == address->port && other->interface == address->interface &&
            !memcmp(other->ip, address->ip, sizeof other->ip))
            return;
    }
    if (profile->address_count < VBI_PROFILE_ADDRESSES)
        profile->addresses[profile->address_count++] = *address;
}

/* VLANs share their parent's link-local address, so such an address names its interface. */
static struct vbi_profile_address entry_of(const vb_port *port, uint8_t index, const uint8_t ip[16],
                                           const char *interface)
{
    struct vbi_profile_address entry = {
        .port = index, .interface = vbi_ip_is_link_local(ip) ? vbi_label(interface) : 0};
    memcpy(entry.ip, ip, sizeof entry.ip);
    VBI_WALK (gid, port->gids)
        entry.gid_types |= memcmp(gid->raw, ip, sizeof gid->raw) ? 0 : 1u << gid->type;
    return entry;
}

static void add_port_address(const struct vbi_own_ports *own, uint8_t index,
                             const vb_address *address, struct vbi_profile *profile)
{
    struct vbi_profile_address entry =
        entry_of(address->port, index, VBI_IP(address->sockaddr), address->interface);
    entry.pkey = address->pkey;
    entry.flags = VBI_IS_IP;
    if (vbi_own_address_is_usable(own, address))
        add_address(profile, &entry);
}

/* Add the next address of each port, unless it is link-local. Returns whether any was left. */
static bool add_round(const struct vbi_own_ports *own, const vb_address **next,
                      struct vbi_profile *profile)
{
    bool any = false;
    for (unsigned i = 0; i < own->count; i++) {
        if (!next[i] || vbi_ip_is_link_local(VBI_IP(next[i]->sockaddr)))
            continue;
        add_port_address(own, i, next[i], profile);
        next[i] = next[i]->next;
        any = true;
    }
    return any;
}

static void add_management(const vb_address *others, struct vbi_profile *profile)
{
    unsigned end = profile->address_count + MANAGEMENT_ADDRESSES;
    VBI_WALK (address, others) {
        struct vbi_profile_address entry = {.port = VBI_NO_PORT, .flags = VBI_IS_IP};
        vbi_ip_from_sockaddr(address->sockaddr, entry.ip);
        if (profile->address_count < end && !vbi_ip_is_link_local(entry.ip) &&
            !vbi_address_is_loopback(address))
            add_address(profile, &entry);
    }
}

static void add_link_local(const struct vbi_own_ports *own, uint8_t index, const vb_address *first,
                           struct vbi_profile *profile)
{
    const vb_port *port = own->at[index];
    VBI_WALK (address, first)
        add_port_address(own, index, address, profile);
    VBI_WALK (gid, port->gids) {
        struct vbi_profile_address entry = entry_of(port, index, gid->raw, gid->interface);
        if (port->link == VB_LINK_ROCE && vbi_ip_is_link_local(gid->raw))
            add_address(profile, &entry);
    }
}

/* The addresses go in by worth, since the last are left out if there are too many. */
void vbi_profile_of_ports(const struct vbi_own_ports *own, const vb_address *others,
                          const uint8_t dialled[16], struct vbi_profile *profile)
{
    const vb_address *next[VBI_PROFILE_PORTS];
    for (unsigned i = 0; i < own->count; i++) {
        add_port(own, own->at[i], profile);
        next[i] = own->at[i]->addresses;
        VBI_WALK (address, next[i]) {
            if (dialled && !memcmp(VBI_IP(address->sockaddr), dialled, 16))
                add_port_address(own, i, address, profile);
        }
    }
    add_round(own, next, profile);
    add_management(others, profile);
    while (add_round(own, next, profile))
        continue;
    for (unsigned i = 0; i < own->count; i++)
        add_link_local(own, i, next[i], profile);
}

void vbi_profile_of_addresses(const union vbi_sockaddr *addresses, unsigned count,
                              struct vbi_profile *profile)
{
    count = VBI_MIN(count, VBI_PROFILE_PORTS);
    *profile =
        (struct vbi_profile){.is_made_up = true, .port_count = count, .address_count = count};
    for (unsigned i = 0; i < count; i++) {
        profile->ports[i].is_active = true;
        profile->addresses[i] =
            (struct vbi_profile_address){.port = i, .gid_types = UINT8_MAX, .flags = VBI_IS_IP};
        vbi_ip_from_sockaddr(&addresses[i].any, profile->addresses[i].ip);
    }
}

void vbi_profile_of_guid(uint64_t guid, struct vbi_profile *profile)
{
    *profile =
        (struct vbi_profile){.is_made_up = true,
                             .port_count = 1,
                             .ports = {{.name.guid = guid, .link = VB_LINK_IB, .is_active = true}}};
}
