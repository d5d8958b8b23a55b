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
    bool has_method = false;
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

int vbi_bindings_of_group(struct vbi_agent *agent, const struct vbi_terms *terms, bool is_local,
                          struct vbi_bindings *bindings)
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
    if (!bindings->tcp.count && lacks_udcm) {
        VBI_WALK (address, agent->host->other_addresses)
            add_routable(&bindings->tcp, address);
    }
    add(&bindings->tcp, &loopback.any); /* Ranks on this host try loopback first. */
    return 0;
}
