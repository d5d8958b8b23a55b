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

static bool is_in_subnet(const vb_address *local, const uint8_t ip[16])
{
    return vbi_ip_same_subnet(VBI_IP(local->sockaddr), ip, local->prefix_len);
}

static bool leads_better(const vb_address *one, const vb_address *other, const uint8_t peer[16])
{
    bool is_near = is_in_subnet(one, peer);
    return is_near != is_in_subnet(other, peer) ? is_near
                                                : !is_near && one->prefix_len < other->prefix_len;
}

const vb_address *vbi_address_toward(const vb_port *port, const uint8_t own[16],
                                     const uint8_t peer[16])
{
    const vb_address *best = NULL;
    VBI_WALK (address, port->addresses) {
        if (!memcmp(VBI_IP(address->sockaddr), own, 16) &&
            (!best || leads_better(address, best, peer)))
            best = address;
    }
    return best;
}

static bool leads_out(const vb_address *address, const uint8_t ip[16])
{
    return is_in_subnet(address, ip) && !is_in_subnet(address, vbi_loopback_v4) &&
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

enum vbi_distance vbi_distance(const vb_address *local, const uint8_t ip[16], uint32_t scope)
{
    const uint8_t *own = VBI_IP(local->sockaddr);
    if (vbi_ip_is_v4(own) != vbi_ip_is_v4(ip) ||
        vbi_ip_is_link_local(own) != vbi_ip_is_link_local(ip) ||
        (scope && scope != vbi_sockaddr_scope(local->sockaddr)))
        return VBI_NO_WAY;
    if (memcmp(own, ip, 16) == 0)
        return VBI_SAME_ADDRESS;
    return is_in_subnet(local, ip) ? VBI_SAME_SUBNET : VBI_ROUTED;
}
