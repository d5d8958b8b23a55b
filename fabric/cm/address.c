#include "cm/address.h"

#include "cm/ids.h"
#include "host/routing.h"
#include "model/wire.h"

#include <endian.h>
#include <infiniband/ib.h>
#include <stdio.h>
#include <sys/param.h>

static size_t size_of_family(int family)
{
    return family == AF_INET    ? sizeof(struct sockaddr_in)
           : family == AF_INET6 ? sizeof(struct sockaddr_in6)
           : family == AF_IB    ? sizeof(struct sockaddr_ib)
                                : 0;
}

int cm_read_address(const void *bytes, size_t size, struct cm_address *address)
{
    union {
        struct sockaddr plain;
        struct sockaddr_in6 v6;
        struct sockaddr_ib ib;
    } given;
    memcpy(&given, bytes, sizeof given);
    *address = (struct cm_address){.family = given.plain.sa_family};
    if (!size || size != size_of_family(address->family))
        return cm_refuse(EINVAL, "the address is not a whole one of AF_INET, AF_INET6 or AF_IB");
    if (model_ip_from_sockaddr(&given.plain, &address->ip, &address->port)) {
        address->scope = address->family == AF_INET6 ? given.v6.sin6_scope_id : 0;
        return 0;
    }
    memcpy(&address->ip, &given.ib.sib_addr, sizeof address->ip);
    address->port = be64toh(given.ib.sib_sid & given.ib.sib_sid_mask);
    address->pkey = be16toh(given.ib.sib_pkey);
    return 0;
}

int cm_read_ip_address(const struct sockaddr_in6 *given, struct cm_address *address)
{
    struct sockaddr_storage whole = {0};
    memcpy(&whole, given, sizeof *given);
    return cm_read_address(&whole, MIN(size_of_family(given->sin6_family), sizeof *given), address);
}

uint16_t cm_write_address(const struct cm_address *address, uint16_t port_space, void *bytes)
{
    if (address->family == AF_IB) {
        struct sockaddr_ib ib = {.sib_family = AF_IB,
                                 .sib_pkey = htobe16(address->pkey),
                                 .sib_sid = htobe64((uint64_t)port_space << 16 | address->port),
                                 .sib_sid_mask = UINT64_MAX};
        memcpy(&ib.sib_addr, &address->ip, sizeof address->ip);
        memcpy(bytes, &ib, sizeof ib);
    } else if (address->family) {
        model_ip_to_sockaddr(address->ip, address->port, address->family, bytes);
    }
    if (address->family == AF_INET6)
        memcpy((char *)bytes + offsetof(struct sockaddr_in6, sin6_scope_id), &address->scope,
               sizeof address->scope);
    return size_of_family(address->family);
}

static bool is_loopback(const struct cm_address *address)
{
    if (address->family == AF_IB || model_my_host()->is_machine)
        return model_ip_is_loopback(address->ip);
    return host_is_loopback(address->ip);
}

bool cm_is_wildcard(const struct cm_address *address)
{
    bool has_loopback_port = model_my_host()->is_machine && address->family != AF_IB;
    return model_ip_is_any(address->ip) || (!has_loopback_port && is_loopback(address));
}

bool cm_is_across_wire(const struct cm_address *address)
{
    return address->family != AF_IB && model_is_across_wire(address->ip) &&
           (!model_ip_is_loopback(address->ip) || model_ip_is_loopback(model_wire_address()));
}

uint32_t cm_wire_ifindex(void)
{
    return model_topology()->interfaces[model_topology()->addresses[0].interface].ifindex;
}

struct cm_address_text cm_format_address(const struct cm_address *address)
{
    struct cm_address_text out;
    snprintf(out.text, sizeof out.text, "%s port %u", MODEL_IP_TEXT(address->ip), address->port);
    return out;
}
