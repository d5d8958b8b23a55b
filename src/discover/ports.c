#include "discover/ports.h"

#include <string.h>

const vb_port *vbi_next_port(const vb_host *host, const vb_port *after)
{
    if (after && after->next)
        return after->next;
    VBI_WALK (device, after ? after->device->next : host->devices)
        if (device->ports)
            return device->ports;
    return NULL;
}

static bool is_address(const vb_address *address, const struct sockaddr *wanted)
{
    const uint8_t *ip = VBI_IP(address->sockaddr);
    uint32_t scope = vbi_ip_is_link_local(ip) ? vbi_sockaddr_scope(wanted) : 0;
    return memcmp(ip, VBI_IP(wanted), 16) == 0 &&
           (!scope || scope == vbi_sockaddr_scope(address->sockaddr));
}

const vb_address *vb_host_find_address(const vb_host *host, const struct sockaddr *address,
                                       const vb_address *after)
{
    if (!host || !address)
        return NULL;
    VBI_WALK_PORTS (port, host)
        VBI_WALK (candidate, port->addresses) {
            if (!after && is_address(candidate, address))
                return candidate;
            if (candidate == after)
                after = NULL;
        }
    return NULL;
}

const char *vbi_why_no_cm(const vb_host *host, const vb_port *port)
{
    if (host->cm_problem)
        return host->cm_problem;
    VBI_WALK (device, host->devices)
        if (!device->guid && device->ports && (!port || port->device == device))
            return "rdma_cm cannot use a card whose GUID is zero; give the virtual function a MAC "
                   "address or a node GUID with `ip link set INTERFACE vf N`, and rebind its "
                   "driver";
    return NULL;
}

bool vbi_address_has_in_subnet(const vb_address *local, const uint8_t ip[16])
{
    return vbi_ip_same_subnet(VBI_IP(local->sockaddr), ip, local->prefix_len);
}

bool vbi_address_is_loopback(const vb_address *address)
{
    const uint8_t *ip = VBI_IP(address->sockaddr);
    return !strcmp(address->interface, "lo") &&
           (vbi_ip_same_subnet(vbi_loopback_v4, ip, 8) || !memcmp(ip, &in6addr_loopback, 16));
}

static bool leads_out(const vb_address *address, const uint8_t ip[16])
{
    return vbi_address_has_in_subnet(address, ip) &&
           !vbi_address_has_in_subnet(address, vbi_loopback_v4) &&
           strcmp(address->interface, "lo") != 0;
}

bool vbi_ip_is_loopback(const vb_host *host, const uint8_t ip[16])
{
    if (!vbi_ip_same_subnet(vbi_loopback_v4, ip, 8))
        return !memcmp(ip, &in6addr_loopback, 16);
    bool is_elsewhere = false;
    VBI_WALK (address, host->other_addresses)
        is_elsewhere |= leads_out(address, ip);
    VBI_WALK_PORTS (port, host) {
        VBI_WALK (address, port->addresses)
            is_elsewhere |= leads_out(address, ip);
    }
    return !is_elsewhere;
}

uint32_t vbi_interface_index(const vb_port *port, const char *name)
{
    VBI_WALK (interface, port->interfaces) {
        if (name && !strcmp(interface->name, name))
            return interface->index;
    }
    return 0;
}

const vb_pkey *vbi_find_pkey(const vb_port *port, uint16_t pkey)
{
    const vb_pkey *best = NULL;
    VBI_WALK (entry, port->pkeys) {
        if (vbi_same_partition(entry->value, pkey) && (!best || entry->value > best->value))
            best = entry;
    }
    return best;
}

const vb_pkey *vbi_default_pkey(const vb_port *port, uint16_t wanted)
{
    if (wanted && port->link == VB_LINK_IB)
        return vbi_find_pkey(port, wanted);
    VBI_WALK (entry, port->pkeys) {
        const vb_pkey *best = vbi_find_pkey(port, entry->value);
        if (best && best->value > VBI_PKEY_BASE)
            return best;
    }
    return port->pkeys;
}

bool vbi_address_is_shared(const vb_host *host, const vb_address *address)
{
    bool is_shared = false;
    for (const vb_address *other = NULL;
         (other = vb_host_find_address(host, address->sockaddr, other));)
        is_shared |= strcmp(other->interface, address->interface) != 0;
    VBI_WALK (other, host->other_addresses)
        is_shared |= is_address(other, address->sockaddr);
    return is_shared;
}
