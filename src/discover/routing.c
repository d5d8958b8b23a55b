#include "discover/routing.h"

#include "base/fork.h"
#include "base/util.h"

#include <linux/rtnetlink.h>

enum {
    MESSAGE_BYTES = 8192, /* a route with many next hops is long */
    V4_AT = 12
};

union message {
    struct nlmsghdr head;
    uint8_t bytes[MESSAGE_BYTES];
};

static void put_attribute(union message *message, uint16_t type, const void *bytes, size_t len)
{
    struct rtattr *attribute = (void *)(message->bytes + message->head.nlmsg_len);
    *attribute = (struct rtattr){RTA_LENGTH(len), type};
    memcpy(RTA_DATA(attribute), bytes, len);
    message->head.nlmsg_len += RTA_SPACE(len);
}

/* Without RTM_F_FIB_MATCH, IPv4 takes a destination that has no route for a neighbour. */
static void write_question(union message *message, const vb_address *local, uint32_t interface,
                           const uint8_t ip[16])
{
    unsigned skip = vbi_ip_is_v4(ip) ? V4_AT : 0, len = 16 - skip;
    message->head = (struct nlmsghdr){.nlmsg_len = NLMSG_LENGTH(sizeof(struct rtmsg)),
                                      .nlmsg_type = RTM_GETROUTE,
                                      .nlmsg_flags = NLM_F_REQUEST};
    *(struct rtmsg *)NLMSG_DATA(&message->head) =
        (struct rtmsg){.rtm_family = skip ? AF_INET : AF_INET6,
                       .rtm_dst_len = 8 * len,
                       .rtm_src_len = 8 * len,
                       .rtm_flags = RTM_F_FIB_MATCH};
    put_attribute(message, RTA_DST, ip + skip, len);
    put_attribute(message, RTA_SRC, VBI_IP(local->sockaddr) + skip, len);
    put_attribute(message, RTA_OIF, &interface, sizeof interface);
}

static bool has_next_hop_on(const struct rtattr *multipath, uint32_t interface)
{
    int left = (int)RTA_PAYLOAD(multipath);
    for (const struct rtnexthop *hop = RTA_DATA(multipath);
         left >= (int)sizeof *hop && RTNH_OK(hop, left);
         left -= RTNH_ALIGN(hop->rtnh_len), hop = RTNH_NEXT(hop))
        if ((uint32_t)hop->rtnh_ifindex == interface)
            return true;
    return false;
}

/*
 * For IPv6 the interface of the question is only a preference. A local route leads to another
 * address of the interface that it names.
 */
static enum vbi_next_hop read_route(const union message *message, uint32_t interface)
{
    const struct rtmsg *route = NLMSG_DATA(&message->head);
    enum vbi_next_hop hop = VBI_HOP_ON_LINK;
    int left = (int)RTM_PAYLOAD(&message->head);
    if (route->rtm_type != RTN_UNICAST && route->rtm_type != RTN_LOCAL)
        return VBI_HOP_NONE;
    for (const struct rtattr *at = RTM_RTA(route); RTA_OK(at, left); at = RTA_NEXT(at, left)) {
        if ((at->rta_type == RTA_OIF && *(const uint32_t *)RTA_DATA(at) != interface) ||
            (at->rta_type == RTA_MULTIPATH && !has_next_hop_on(at, interface)))
            return VBI_HOP_NONE;
        if (at->rta_type == RTA_GATEWAY || at->rta_type == RTA_VIA || at->rta_type == RTA_MULTIPATH)
            hop = VBI_HOP_ROUTER;
    }
    return hop;
}

/* EACCES is the answer of a route of type prohibit, and EINVAL that of a blackhole. */
static bool says_no_route(const union message *message)
{
    int err = -((const struct nlmsgerr *)NLMSG_DATA(&message->head))->error;
    return message->head.nlmsg_type == NLMSG_ERROR &&
           (err == ENETUNREACH || err == EHOSTUNREACH || err == EACCES || err == EINVAL);
}

enum vbi_next_hop vbi_routing_ask(struct vbi_routing *routing, const vb_address *local,
                                  const uint8_t ip[16])
{
    if (!routing->is_open)
        routing->fd = VBI_FD_OPEN(socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE));
    routing->is_open = true;
    union message message;
    uint32_t interface = vbi_interface_index(local->port, local->interface);
    write_question(&message, local, interface, ip);
    /* The kernel answers before send() returns. */
    ssize_t len = send(routing->fd, &message, message.head.nlmsg_len, 0) < 0
                      ? -1
                      : recv(routing->fd, &message, sizeof message, MSG_DONTWAIT);
    bool is_whole = len > 0 && NLMSG_OK(&message.head, (size_t)len);
    if (is_whole && message.head.nlmsg_type == RTM_NEWROUTE)
        return read_route(&message, interface);
    if (is_whole && says_no_route(&message))
        return VBI_HOP_NONE;
    /* A process that is out of descriptors rules nothing out. */
    return vbi_address_has_in_subnet(local, ip) ? VBI_HOP_ON_LINK : VBI_HOP_ROUTER;
}

void vbi_routing_close(struct vbi_routing *routing)
{
    if (routing->is_open)
        vbi_fd_close(routing->fd);
    routing->is_open = false;
}

const vb_address *vbi_address_toward(const vb_port *port, const uint8_t own[16],
                                     const uint8_t peer[16])
{
    const vb_address *best = NULL;
    struct vbi_routing routing = {0};
    VBI_WALK (address, port->addresses) {
        if (memcmp(VBI_IP(address->sockaddr), own, 16) != 0)
            continue;
        enum vbi_next_hop held = best ? vbi_routing_ask(&routing, best, peer) : VBI_HOP_NONE;
        enum vbi_next_hop hop = best ? vbi_routing_ask(&routing, address, peer) : VBI_HOP_ON_LINK;
        /* Of two with a router, that with the wider subnet is no tunnel's end. */
        if (hop && (!held || hop < held || (hop == held && address->prefix_len < best->prefix_len)))
            best = address;
    }
    vbi_routing_close(&routing);
    return best;
}
