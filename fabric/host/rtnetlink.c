#include "host/rtnetlink.h"

#include "host/links.h"
#include "host/routing.h"
#include "model/explain.h"

#include <errno.h>
#include <linux/fib_rules.h>
#include <linux/if.h>
#include <linux/rtnetlink.h>
#include <sys/param.h>

enum {
    DATAGRAM_BYTES = 3712, /* about the kernel's, which fills one page */
    MAX_MESSAGE_BYTES = 256,
    LOOPBACK_IFINDEX = 1,
    QUEUE_LENGTH = 1000,
    V6_ON_LINK_METRIC = 256,
    V6_ROUTER_METRIC = 1024,
    MAIN_RULE_PRIORITY = 32766
};

/* One request, and the datagram that is being filled for it. */
struct exchange {
    const struct rtnetlink_client *client;
    const struct nlmsghdr *request;
    union { /* zero where the request is short */
        struct rtgenmsg any;
        struct ifinfomsg link;
        struct ifaddrmsg address;
        struct rtmsg route;
    } asked;
    size_t asked_size;
    bool is_dump, has_failed;
    size_t used, message_start;
    char datagram[DATAGRAM_BYTES];
};

/* Copy out the request's attribute of this type, if it has one of @least to @most bytes. */
static bool read_attribute(const struct exchange *exchange, unsigned type, void *out, size_t least,
                           size_t most)
{
    const char *bytes = (const char *)exchange->request;
    size_t end = exchange->request->nlmsg_len;
    for (size_t at = NLMSG_SPACE(exchange->asked_size); at + sizeof(struct rtattr) <= end;) {
        struct rtattr header;
        memcpy(&header, bytes + at, sizeof header);
        if (header.rta_len < sizeof header || at + header.rta_len > end)
            return false;
        size_t size = header.rta_len - sizeof header;
        if (header.rta_type == type && size >= least) {
            memcpy(out, bytes + at + sizeof header, MIN(size, most));
            return true;
        }
        at += RTA_ALIGN(header.rta_len);
    }
    return false;
}

static uint32_t read_number(const struct exchange *exchange, unsigned type)
{
    uint32_t value = 0;
    read_attribute(exchange, type, &value, sizeof value, sizeof value);
    return value;
}

static size_t size_of(struct model_ip ip)
{
    return model_ip_is_v4(ip) ? sizeof(struct in_addr) : sizeof ip;
}

static struct model_ip read_ip(const struct exchange *exchange, unsigned type)
{
    struct model_ip ip = model_ip_any(exchange->asked.any.rtgen_family == AF_INET);
    size_t size = size_of(ip);
    read_attribute(exchange, type, ip.bytes + sizeof ip - size, size, size);
    return ip;
}

static void flush(struct exchange *exchange)
{
    if (exchange->used && !exchange->has_failed)
        exchange->has_failed =
            !exchange->client->deliver(exchange->client->fd, exchange->datagram, exchange->used);
    exchange->used = 0;
}

/* Add to the latest message. */
static void append(struct exchange *exchange, const void *bytes, size_t size)
{
    memset(exchange->datagram + exchange->used, 0, NLMSG_ALIGN(size));
    memcpy(exchange->datagram + exchange->used, bytes, size);
    exchange->used += NLMSG_ALIGN(size);
    uint32_t length = exchange->used - exchange->message_start;
    memcpy(exchange->datagram + exchange->message_start, &length, sizeof length);
}

static void begin(struct exchange *exchange, uint16_t type, const void *body, size_t size)
{
    struct nlmsghdr header = {.nlmsg_type = type,
                              .nlmsg_flags = type == NLMSG_ERROR ? NLM_F_CAPPED
                                             : exchange->is_dump ? NLM_F_MULTI
                                                                 : 0,
                              .nlmsg_seq = exchange->request->nlmsg_seq,
                              .nlmsg_pid = exchange->client->port};
    if (exchange->used + MAX_MESSAGE_BYTES > sizeof exchange->datagram)
        flush(exchange);
    exchange->message_start = exchange->used;
    append(exchange, &header, sizeof header);
    append(exchange, body, size);
}

static void put(struct exchange *exchange, uint16_t type, const void *bytes, size_t size)
{
    append(exchange, &(struct rtattr){RTA_LENGTH(size), type}, sizeof(struct rtattr));
    append(exchange, bytes, size);
}

static void put_number(struct exchange *exchange, uint16_t type, uint32_t value)
{
    put(exchange, type, &value, sizeof value);
}

static void put_text(struct exchange *exchange, uint16_t type, const char *text)
{
    put(exchange, type, text, strlen(text) + 1);
}

static void put_ip(struct exchange *exchange, uint16_t type, struct model_ip ip)
{
    put(exchange, type, ip.bytes + sizeof ip - size_of(ip), size_of(ip));
}

static bool wants_family(const struct exchange *exchange, int family)
{
    int asked = exchange->asked.any.rtgen_family;
    return asked == family || asked == AF_UNSPEC || asked == AF_PACKET;
}

static void put_link(struct exchange *exchange, const struct host_link *link)
{
    bool has_carrier = link->flags & IFF_RUNNING;
    uint8_t state = !link->interface ? IF_OPER_UNKNOWN : has_carrier ? IF_OPER_UP : IF_OPER_DOWN;
    struct ifinfomsg body = {.ifi_type = link->type,
                             .ifi_index = link->ifindex,
                             .ifi_flags = link->flags | (has_carrier ? IFF_LOWER_UP : 0)};
    begin(exchange, RTM_NEWLINK, &body, sizeof body);
    put_text(exchange, IFLA_IFNAME, link->name);
    put_number(exchange, IFLA_TXQLEN, QUEUE_LENGTH);
    put(exchange, IFLA_OPERSTATE, &state, sizeof state);
    put(exchange, IFLA_CARRIER, &(uint8_t){has_carrier}, 1);
    put_number(exchange, IFLA_MTU, link->mtu);
    put(exchange, IFLA_ADDRESS, link->hardware, link->hardware_length);
    put(exchange, IFLA_BROADCAST, link->broadcast, link->hardware_length);
    if (link->interface && link->interface->parent != MODEL_NONE)
        put_number(exchange, IFLA_LINK,
                   model_topology()->interfaces[link->interface->parent].ifindex);
}

static int get_links(struct exchange *exchange)
{
    struct host_link link;
    char name[IF_NAMESIZE] = "";
    if (exchange->is_dump) {
        for (unsigned ifindex = 1; host_link_by_index(ifindex, &link); ifindex++)
            put_link(exchange, &link);
        return 0;
    }
    int ifindex = exchange->asked.link.ifi_index;
    if (ifindex <= 0 && !read_attribute(exchange, IFLA_IFNAME, name, 1, sizeof name - 1))
        return EINVAL;
    if (ifindex > 0 ? !host_link_by_index(ifindex, &link) : !host_link_by_name(name, &link))
        return ENODEV;
    put_link(exchange, &link);
    return 0;
}

static void put_address(struct exchange *exchange, const struct host_link *link,
                        const struct model_address *address)
{
    struct ifaddrmsg body = {.ifa_family = model_ip_family(address->ip),
                             .ifa_prefixlen = address->prefix_bits,
                             .ifa_flags = IFA_F_PERMANENT,
                             .ifa_scope = !link->interface                      ? RT_SCOPE_HOST
                                          : model_ip_is_link_local(address->ip) ? RT_SCOPE_LINK
                                                                                : RT_SCOPE_UNIVERSE,
                             .ifa_index = link->ifindex};
    struct ifa_cacheinfo forever = {.ifa_prefered = UINT32_MAX, .ifa_valid = UINT32_MAX};
    begin(exchange, RTM_NEWADDR, &body, sizeof body);
    put_ip(exchange, IFA_ADDRESS, address->ip);
    if (body.ifa_family == AF_INET) {
        put_ip(exchange, IFA_LOCAL, address->ip);
        if (link->interface && address->prefix_bits < 31)
            put_ip(exchange, IFA_BROADCAST, host_subnet_last(address));
        put_text(exchange, IFA_LABEL, link->name);
    }
    put(exchange, IFA_CACHEINFO, &forever, sizeof forever);
}

static int get_addresses(struct exchange *exchange)
{
    uint32_t only = exchange->client->filters_dumps ? exchange->asked.address.ifa_index : 0;
    struct host_link link;
    if (!exchange->is_dump)
        return EOPNOTSUPP;
    for (int v4 = 1; v4 >= 0; v4--)
        for (unsigned ifindex = 1; host_link_by_index(ifindex, &link); ifindex++)
            for (unsigned i = 0; i < link.address_count; i++)
                if (model_ip_is_v4(link.addresses[i].ip) == v4 && (!only || only == ifindex) &&
                    wants_family(exchange, v4 ? AF_INET : AF_INET6))
                    put_address(exchange, &link, &link.addresses[i]);
    return 0;
}

static bool wants_route(const struct exchange *exchange, const struct rtmsg *body, uint32_t ifindex)
{
    const struct rtmsg *asked = &exchange->asked.route;
    if (!exchange->is_dump)
        return true;
    if (!wants_family(exchange, body->rtm_family))
        return false;
    if (!exchange->client->filters_dumps)
        return true;
    uint32_t table = read_number(exchange, RTA_TABLE), only = read_number(exchange, RTA_OIF);
    table = table ? table : asked->rtm_table;
    return (!table || table == body->rtm_table) && (!only || only == ifindex) &&
           (!asked->rtm_type || asked->rtm_type == body->rtm_type) &&
           (!asked->rtm_protocol || asked->rtm_protocol == body->rtm_protocol) &&
           !(asked->rtm_flags & RTM_F_CLONED);
}

static void put_main_route(const struct host_route *route, unsigned metric, void *context)
{
    struct exchange *exchange = context;
    const struct model_interface *interface = host_interface_of(route->source);
    bool v4 = model_ip_is_v4(route->source->ip), has_router = route->kind == HOST_ROUTE_BY_ROUTER;
    struct rtmsg body = {.rtm_family = v4 ? AF_INET : AF_INET6,
                         .rtm_dst_len = route->subnet->prefix_bits,
                         .rtm_table = RT_TABLE_MAIN,
                         .rtm_protocol = has_router ? RTPROT_STATIC : RTPROT_KERNEL,
                         .rtm_scope = v4 && !has_router ? RT_SCOPE_LINK : RT_SCOPE_UNIVERSE,
                         .rtm_type = RTN_UNICAST,
                         .rtm_flags = host_has_carrier(interface) ? 0 : RTNH_F_LINKDOWN};
    if (!wants_route(exchange, &body, interface->ifindex))
        return;
    metric += v4 ? 0 : has_router ? V6_ROUTER_METRIC : V6_ON_LINK_METRIC;
    begin(exchange, RTM_NEWROUTE, &body, sizeof body);
    put_number(exchange, RTA_TABLE, body.rtm_table);
    put_ip(exchange, RTA_DST, host_subnet_first(route->subnet));
    if (metric)
        put_number(exchange, RTA_PRIORITY, metric);
    if (v4)
        put_ip(exchange, RTA_PREFSRC, route->source->ip);
    if (has_router)
        put_ip(exchange, RTA_GATEWAY, host_route_gateway(route));
    put_number(exchange, RTA_OIF, interface->ifindex);
}

static void put_local_route(struct exchange *exchange, unsigned ifindex,
                            const struct model_address *address)
{
    bool v4 = model_ip_is_v4(address->ip), is_loopback = ifindex == LOOPBACK_IFINDEX;
    struct rtmsg body = {.rtm_family = v4 ? AF_INET : AF_INET6,
                         .rtm_dst_len =
                             is_loopback ? address->prefix_bits : 8 * size_of(address->ip),
                         .rtm_table = RT_TABLE_LOCAL,
                         .rtm_protocol = RTPROT_KERNEL,
                         .rtm_scope = v4 ? RT_SCOPE_HOST : RT_SCOPE_UNIVERSE,
                         .rtm_type = RTN_LOCAL};
    if (!wants_route(exchange, &body, ifindex))
        return;
    begin(exchange, RTM_NEWROUTE, &body, sizeof body);
    put_number(exchange, RTA_TABLE, body.rtm_table);
    put_ip(exchange, RTA_DST, is_loopback ? host_subnet_first(address) : address->ip);
    if (v4)
        put_ip(exchange, RTA_PREFSRC, address->ip);
    put_number(exchange, RTA_OIF, ifindex);
}

/* @route is NULL for loopback. */
static void put_lookup(struct exchange *exchange, struct model_ip destination,
                       struct model_ip source, const struct host_route *route)
{
    bool v4 = model_ip_is_v4(destination), is_local = !route || route->kind == HOST_ROUTE_LOCAL;
    bool has_source = !model_ip_is_any(source);
    struct rtmsg body = {.rtm_family = v4 ? AF_INET : AF_INET6,
                         .rtm_dst_len = 8 * size_of(destination),
                         .rtm_src_len = has_source ? 8 * size_of(source) : 0,
                         .rtm_table = is_local && !v4 ? RT_TABLE_LOCAL : RT_TABLE_MAIN,
                         .rtm_protocol = v4 ? RTPROT_UNSPEC
                                         : route && route->kind == HOST_ROUTE_BY_ROUTER
                                             ? RTPROT_STATIC
                                             : RTPROT_KERNEL,
                         .rtm_type = is_local ? RTN_LOCAL : RTN_UNICAST,
                         .rtm_flags = v4 ? RTM_F_CLONED : 0};
    begin(exchange, RTM_NEWROUTE, &body, sizeof body);
    put_number(exchange, RTA_TABLE, body.rtm_table);
    put_ip(exchange, RTA_DST, destination);
    if (has_source)
        put_ip(exchange, RTA_SRC, source);
    if (!has_source || !v4)
        put_ip(exchange, RTA_PREFSRC, route ? route->source->ip : model_ip_loopback(v4));
    if (route && route->kind == HOST_ROUTE_BY_ROUTER)
        put_ip(exchange, RTA_GATEWAY, host_route_gateway(route));
    put_number(exchange, RTA_OIF,
               is_local ? LOOPBACK_IFINDEX : host_interface_of(route->source)->ifindex);
}

static int look_up_route(struct exchange *exchange)
{
    int family = exchange->asked.route.rtm_family;
    if ((family != AF_INET && family != AF_INET6) || read_number(exchange, RTA_IIF))
        return EOPNOTSUPP; /* a virtual host forwards nothing */
    struct model_ip source = read_ip(exchange, RTA_SRC);
    struct host_query query = {read_ip(exchange, RTA_DST), NULL, read_number(exchange, RTA_OIF)};
    struct host_route route;
    query.source = host_address_on(source, query.ifindex);
    if (!query.source)
        query.source = host_own_address(source, query.ifindex);
    if (query.ifindex > LOOPBACK_IFINDEX && !host_interface_at(query.ifindex))
        return ENODEV;
    if (model_ip_is_any(query.destination))
        query.destination = model_ip_loopback(family == AF_INET);
    if (host_is_loopback(query.destination)) {
        put_lookup(exchange, query.destination, source, NULL);
        return 0;
    }
    if ((family == AF_INET && !query.source && !model_ip_is_any(source)) ||
        !host_find_route(query, &route))
        return ENETUNREACH;
    if (!(exchange->asked.route.rtm_flags & RTM_F_FIB_MATCH))
        put_lookup(exchange, query.destination, source, &route);
    else if (route.kind == HOST_ROUTE_ASSUMED)
        return EHOSTUNREACH;
    else if (route.kind == HOST_ROUTE_LOCAL)
        put_local_route(exchange, host_interface_of(route.source)->ifindex, route.source);
    else
        put_main_route(&route, 0, exchange);
    return 0;
}

static int get_routes(struct exchange *exchange)
{
    struct host_link link;
    if (!exchange->is_dump)
        return look_up_route(exchange);
    host_each_route(put_main_route, exchange);
    for (unsigned ifindex = 1; host_link_by_index(ifindex, &link); ifindex++)
        for (unsigned i = 0; i < link.address_count; i++)
            put_local_route(exchange, ifindex, &link.addresses[i]);
    return 0;
}

/* Report the kernel's default routing rules. */
static int get_rules(struct exchange *exchange)
{
    static const struct {
        uint8_t family, table;
        uint32_t priority;
    } rules[] = {
        {AF_INET, RT_TABLE_LOCAL, 0},
        {AF_INET, RT_TABLE_MAIN, MAIN_RULE_PRIORITY},
        {AF_INET, RT_TABLE_DEFAULT, MAIN_RULE_PRIORITY + 1},
        {AF_INET6, RT_TABLE_LOCAL, 0},
        {AF_INET6, RT_TABLE_MAIN, MAIN_RULE_PRIORITY},
    };
    if (!exchange->is_dump)
        return EOPNOTSUPP;
    for (size_t i = 0; i < sizeof rules / sizeof *rules; i++) {
        struct fib_rule_hdr body = {
            .family = rules[i].family, .table = rules[i].table, .action = FR_ACT_TO_TBL};
        if (!wants_family(exchange, body.family))
            continue;
        begin(exchange, RTM_NEWRULE, &body, sizeof body);
        put_number(exchange, FRA_TABLE, body.table);
        if (rules[i].priority)
            put_number(exchange, FRA_PRIORITY, rules[i].priority);
    }
    return 0;
}

static int execute(struct exchange *exchange)
{
    static const struct {
        uint16_t type;
        size_t body_size;
        int (*answer)(struct exchange *exchange);
    } questions[] = {
        {RTM_GETLINK, sizeof(struct ifinfomsg), get_links},
        {RTM_GETADDR, sizeof(struct ifaddrmsg), get_addresses},
        {RTM_GETROUTE, sizeof(struct rtmsg), get_routes},
        {RTM_GETRULE, sizeof(struct fib_rule_hdr), get_rules},
    };
    const struct nlmsghdr *request = exchange->request;
    size_t given = request->nlmsg_len - NLMSG_HDRLEN;
    if (request->nlmsg_type % 4 != RTM_GETLINK % 4) /* types come in fours: new, delete, get, set */
        return model_refuse(EPERM, "netlink: a virtual host's network is fixed by its topology");
    exchange->is_dump = request->nlmsg_flags & NLM_F_DUMP;
    for (size_t i = 0; i < sizeof questions / sizeof *questions; i++) {
        if (questions[i].type != request->nlmsg_type)
            continue;
        exchange->asked_size = questions[i].body_size;
        memcpy(&exchange->asked, request + 1, MIN(given, exchange->asked_size));
        return exchange->is_dump || given >= exchange->asked_size ? questions[i].answer(exchange)
                                                                  : EINVAL;
    }
    return exchange->is_dump ? 0 : EOPNOTSUPP; /* it has no neighbours or queues to list */
}

static bool answer(const struct rtnetlink_client *client, const struct nlmsghdr *request)
{
    struct exchange exchange = {.client = client, .request = request};
    bool is_question = request->nlmsg_flags & NLM_F_REQUEST && request->nlmsg_type >= RTM_BASE;
    struct nlmsgerr outcome = {is_question ? -execute(&exchange) : 0, *request};
    flush(&exchange);
    if (exchange.is_dump && !outcome.error)
        begin(&exchange, NLMSG_DONE, &outcome.error, sizeof outcome.error);
    else if (outcome.error || request->nlmsg_flags & NLM_F_ACK)
        begin(&exchange, NLMSG_ERROR, &outcome, sizeof outcome);
    flush(&exchange);
    return !exchange.has_failed;
}

/* As in the kernel, a message with a wrong length ends the batch without an error. */
bool rtnetlink_answer(const struct rtnetlink_client *client, const char *requests, size_t size)
{
    for (size_t at = 0; at + NLMSG_HDRLEN <= size;) {
        const struct nlmsghdr *request = (const void *)(requests + at);
        if (request->nlmsg_len < NLMSG_HDRLEN || request->nlmsg_len > size - at)
            break;
        if (!answer(client, request))
            return false;
        at += NLMSG_ALIGN(request->nlmsg_len);
    }
    return true;
}
