#include "connect/bindings.h"

static const uint8_t any_v4[16] = {[10] = 0xff, 0xff}, any_v6[16];

bool vbi_binding_covers(const union vbi_sockaddr *bound, const uint8_t ip[16])
{
    const uint8_t *own = VBI_IP(&bound->any);
    return !memcmp(own, ip, 16) || !memcmp(own, vbi_ip_is_v4(ip) ? any_v4 : any_v6, 16);
}

static void add(struct vbi_address_set *set, const struct sockaddr *address)
{
    union vbi_sockaddr bare;
    vbi_sockaddr_bare(address, &bare);
    if (set->count < VBI_COUNT(set->at) && !vbi_sockaddr_is_among(&bare, set->at, set->count))
        set->at[set->count++].v6 = bare.v6;
}

/* Peers never dial a link-local address by TCP. */
static void add_routable(struct vbi_address_set *set, const vb_address *address)
{
    if (!vbi_ip_is_link_local(VBI_IP(address->sockaddr)))
        add(set, address->sockaddr);
}

static void add_port(const struct vbi_agent *agent, const struct vbi_terms *terms,
                     const vb_port *port, bool with_tcp, struct vbi_bindings *bindings)
{
    VBI_WALK (address, port->addresses) {
        if (!vbi_address_selected(agent->ports, address) ||
            !vbi_address_selected(terms->ports, address))
            continue;
        add(&bindings->cm, address->sockaddr);
        if (with_tcp)
            add_routable(&bindings->tcp, address);
    }
    if (port->link == VB_LINK_IB && port->gids && bindings->gid_count < VBI_COUNT(bindings->gids)) {
        memcpy(bindings->gids[bindings->gid_count].raw, port->gids->raw, 16);
        bindings->gids[bindings->gid_count++].pkey =
            vbi_name_of_port(port, &agent->worker->tuning.path).pkey;
    }
}

static bool has_udcm(const struct vbi_terms *terms, const vb_port *port)
{
    return !terms->methods.is_excluded[VBI_UDCM] && port->capabilities & VB_CAN_UD;
}

static bool needs_cm(const struct vbi_terms *terms, const vb_port *port)
{
    return port->link == VB_LINK_IWARP ||
           (terms->methods.is_excluded[VBI_OOB] && !has_udcm(terms, port));
}

int vbi_bindings_at(struct vbi_agent *agent, const struct vbi_terms *terms,
                    const union vbi_sockaddr *address, bool names_ports,
                    struct vbi_bindings *bindings)
{
    uint8_t ip[16] = {0};
    memset(bindings, 0, sizeof *bindings);
    if (address)
        vbi_ip_from_sockaddr(&address->any, ip);
    if (!address || !memcmp(ip, any_v6, 16)) {
        bindings->is_all = true;
        return 0;
    }
    add(&bindings->tcp, &address->any);
    /* rdma_cm refuses an address that no port has, and takes loopback for the wildcard. */
    const vb_address *owner = vb_host_find_address(agent->host, &address->any, NULL);
    if ((owner && owner->port) || !memcmp(ip, any_v4, 16)) {
        add(&bindings->cm, &address->any);
        return 0;
    }
    bool has_method = !agent->iface;
    VBI_WALK_PORTS (port, agent->host) {
        if (!vbi_agent_device(agent, port, terms->ports))
            continue;
        if (names_ports && needs_cm(terms, port))
            add_port(agent, terms, port, false, bindings);
        has_method |= names_ports || !needs_cm(terms, port);
    }
    if (has_method)
        return 0;
    return vbi_fail(
        VB_EINVAL, "ports",
        "only rdmacm can connect here (iWARP, or VERBENA_METHODS), and it cannot listen "
        "at %s, which no RDMA port has; use a port's address, or name in VERBENA_PORTS "
        "the ports at whose addresses rdma_cm may listen",
        VBI_ADDRESS_TEXT(&bindings->tcp.at->any));
}

static bool has_in_subnet(const vb_address *first, const uint8_t ip[16])
{
    VBI_WALK (address, first)
        if (vbi_address_has_in_subnet(address, ip) && !vbi_address_is_loopback(address))
            return true;
    return false;
}

/* Every rank reaches the subnet of the rendezvous, so a host that is on it needs no other. */
static void add_for_tcp(const vb_host *host, const uint8_t rendezvous_ip[16], bool names_ports,
                        struct vbi_bindings *bindings)
{
    bool is_narrow = names_ports || has_in_subnet(host->other_addresses, rendezvous_ip);
    VBI_WALK_PORTS (port, host)
        is_narrow |= has_in_subnet(port->addresses, rendezvous_ip);
    VBI_WALK (address, host->other_addresses)
        if (!is_narrow || vbi_address_has_in_subnet(address, rendezvous_ip))
            add_routable(&bindings->tcp, address);
}

int vbi_bindings_of_group(struct vbi_agent *agent, const struct vbi_terms *terms, bool is_local,
                          const uint8_t rendezvous_ip[16], struct vbi_bindings *bindings)
{
    union vbi_sockaddr loopback;
    vbi_ip_to_sockaddr(vbi_loopback_v4, 0, &loopback);
    bool names_ports = agent->ports || terms->ports;
    if (is_local)
        return vbi_bindings_at(agent, terms, &loopback, names_ports, bindings);

    memset(bindings, 0, sizeof *bindings);
    bool lacks_udcm = false;
    VBI_WALK_PORTS (port, agent->host) {
        if (!vbi_agent_device(agent, port, terms->ports))
            continue;
        add_port(agent, terms, port, true, bindings);
        lacks_udcm |= !has_udcm(terms, port);
    }
    /* Between ports without IP addresses, oob has no other path than the management network. */
    bool oob_needs_others = !bindings->tcp.count && lacks_udcm;
    add(&bindings->tcp, &loopback.any); /* Ranks on this host try loopback first. */
    VBI_WALK (address, oob_needs_others ? agent->host->other_addresses : NULL)
        add_routable(&bindings->tcp, address);
    if (agent->transports & VBI_HAS_TCP)
        add_for_tcp(agent->host, rendezvous_ip, names_ports, bindings);
    return 0;
}
