/* Name resolution on virtual hosts. It knows the topology and "localhost", and never uses DNS. */
#include "host/host.h"
#include "host/routing.h"

#include <netdb.h>
#include <stdio.h>
#include <strings.h>

enum {
    MAX_ANSWERS = 64
};

static const char localhost[] = "localhost";

struct answer {
    const char *name;
    unsigned count;
    struct model_ip ips[MAX_ANSWERS];
};

static void add_answer(struct answer *answer, struct model_ip ip, int family)
{
    if (answer->count < MAX_ANSWERS && (family == AF_UNSPEC || family == model_ip_family(ip)))
        answer->ips[answer->count++] = ip;
}

/* False if there is no such name. A known one may still have no address of @family. */
static bool look_up(const char *name, int family, struct answer *answer)
{
    const struct model_host *host = model_find_host(model_topology(), name);
    *answer = (struct answer){.name = host ? host->name : localhost};
    if (host && host->has_resolves_to) {
        for (unsigned i = 0; i < host->resolves_count; i++)
            add_answer(answer, host->resolves_to[i], family);
    } else if (host && (host->addresses.count || host != model_my_host())) {
        MODEL_EACH (address, model_topology()->addresses, host->addresses)
            if (!model_ip_is_link_local(address->ip))
                add_answer(answer, address->ip, family);
    } else if (host || strcasecmp(name, localhost) == 0) {
        add_answer(answer, model_ip_loopback(true), family);
        add_answer(answer, model_ip_loopback(false), family);
    } else {
        return false;
    }
    return true;
}

static const char *name_of(struct model_ip ip)
{
    const struct model_address *address = model_find_address(model_topology(), ip);
    if (address)
        return model_host_at(host_interface_of(address)->host)->name;
    return host_is_loopback(ip) ? localhost : NULL;
}

/* Convert a %scope to its index, because libc would look the name up among real interfaces. */
static int resolve_number(const char *node, const char *service, const struct addrinfo *hints,
                          struct addrinfo **result)
{
    char text[INET6_ADDRSTRLEN + 16];
    const char *scope = node ? strchr(node, '%') : NULL;
    unsigned ifindex = scope ? if_nametoindex(scope + 1) : 0;
    if (ifindex)
        snprintf(text, sizeof text, "%.*s%%%u", (int)(scope - node), node, ifindex);
    return REAL(getaddrinfo)(ifindex ? text : node, service, hints, result);
}

/* libc makes each entry, so that its freeaddrinfo() can free the list. */
static int resolve_answer(const struct answer *answer, const char *service,
                          const struct addrinfo *hints, struct addrinfo **result)
{
    struct addrinfo *list = NULL, **tail = &list;
    int error = answer->count ? 0 : EAI_NONAME;
    for (unsigned i = 0; !error && i < answer->count; i++) {
        error = resolve_number(MODEL_IP_TEXT(answer->ips[i]), service, hints, tail);
        if (error)
            *tail = NULL;
        while (*tail)
            tail = &(*tail)->ai_next;
    }
    if (error)
        freeaddrinfo(list);
    else
        *result = list;
    return error;
}

MODEL_EXPORT int getaddrinfo(const char *node, const char *service, const struct addrinfo *hints,
                             struct addrinfo **result)
{
    if (!host_if_virtual())
        return REAL(getaddrinfo)(node, service, hints, result);

    struct answer answer;
    struct addrinfo numeric = hints ? *hints : (struct addrinfo){0};
    int flags = numeric.ai_flags;
    numeric.ai_flags = (flags & ~AI_ADDRCONFIG) | AI_NUMERICHOST;
    if (!node || flags & AI_NUMERICHOST || !look_up(node, numeric.ai_family, &answer))
        return resolve_number(node, service, &numeric, result);
    if (numeric.ai_family == AF_INET6 && flags & AI_V4MAPPED && (!answer.count || flags & AI_ALL))
        look_up(node, AF_UNSPEC, &answer);

    numeric.ai_flags &= ~AI_CANONNAME;
    int error = resolve_answer(&answer, service, &numeric, result);
    if (!error && *result && flags & AI_CANONNAME &&
        !((*result)->ai_canonname = strdup(answer.name))) {
        freeaddrinfo(*result);
        return EAI_MEMORY;
    }
    return error;
}

MODEL_EXPORT int getnameinfo(const struct sockaddr *address, socklen_t length, char *host,
                             socklen_t host_size, char *service, socklen_t service_size, int flags)
{
    struct model_ip ip;
    bool ours = host && host_size && !(flags & NI_NUMERICHOST) && host_if_virtual();
    int error = REAL(getnameinfo)(address, length, host, host_size, service, service_size,
                                  ours ? (flags & ~NI_NAMEREQD) | NI_NUMERICHOST : flags);
    if (error || !ours || !model_ip_from_sockaddr(address, &ip, NULL))
        return error;
    const char *name = name_of(ip);
    if (!name)
        return flags & NI_NAMEREQD ? EAI_NONAME : 0;
    return (socklen_t)snprintf(host, host_size, "%s", name) < host_size ? 0 : EAI_OVERFLOW;
}

/* What a struct hostent points to. */
struct host_entry {
    char *addresses[MAX_ANSWERS / 4 + 1], *no_aliases;
    struct model_ip ips[MAX_ANSWERS / 4];
    char name[MODEL_NAME_SIZE];
};

struct host_buffer {
    struct hostent *entry;
    char *bytes;
    size_t size;
};

static int fill_hostent(const struct answer *answer, int family, struct host_buffer buffer,
                        struct hostent **result, int *h_error)
{
    size_t slack = -(uintptr_t)buffer.bytes % _Alignof(struct host_entry);
    int length = family == AF_INET ? sizeof(struct in_addr) : sizeof(struct in6_addr);
    *result = NULL;
    *h_error = answer->count ? NETDB_INTERNAL : HOST_NOT_FOUND;
    if (!answer->count)
        return 0;
    if (buffer.size < slack + sizeof(struct host_entry))
        return errno = ERANGE;

    struct host_entry *room = memset(buffer.bytes + slack, 0, sizeof *room);
    snprintf(room->name, sizeof room->name, "%s", answer->name);
    for (unsigned i = 0; i < answer->count && i < sizeof room->ips / sizeof *room->ips; i++) {
        room->ips[i] = answer->ips[i];
        room->addresses[i] = (char *)&room->ips[i + 1] - length;
    }
    *buffer.entry =
        (struct hostent){room->name, &room->no_aliases, family, length, room->addresses};
    *result = buffer.entry;
    *h_error = NETDB_SUCCESS;
    return 0;
}

MODEL_EXPORT int gethostbyname2_r(const char *name, int family, struct hostent *entry, char *bytes,
                                  size_t size, struct hostent **result, int *h_error)
{
    struct answer answer;
    struct model_ip number;
    if (!host_if_virtual() || model_ip_parse(name, &number))
        return REAL(gethostbyname2_r)(name, family, entry, bytes, size, result, h_error);
    look_up(name, family, &answer);
    return fill_hostent(&answer, family, (struct host_buffer){entry, bytes, size}, result, h_error);
}

MODEL_EXPORT int gethostbyname_r(const char *name, struct hostent *entry, char *bytes, size_t size,
                                 struct hostent **result, int *h_error)
{
    if (!host_if_virtual())
        return REAL(gethostbyname_r)(name, entry, bytes, size, result, h_error);
    return gethostbyname2_r(name, AF_INET, entry, bytes, size, result, h_error);
}

MODEL_EXPORT int gethostbyaddr_r(const void *address, socklen_t length, int family,
                                 struct hostent *entry, char *bytes, size_t size,
                                 struct hostent **result, int *h_error)
{
    if (!host_if_virtual())
        return REAL(gethostbyaddr_r)(address, length, family, entry, bytes, size, result, h_error);
    struct answer answer = {.ips = {model_ip_any(family == AF_INET)}};
    if (length == (family == AF_INET ? sizeof(struct in_addr) : sizeof(struct in6_addr))) {
        memcpy(answer.ips[0].bytes + sizeof answer.ips[0] - length, address, length);
        answer.name = name_of(answer.ips[0]);
        answer.count = answer.name != NULL;
    }
    return fill_hostent(&answer, family, (struct host_buffer){entry, bytes, size}, result, h_error);
}

static struct hostent static_entry;
static char static_bytes[1024];

MODEL_EXPORT struct hostent *gethostbyname2(const char *name, int family)
{
    struct hostent *result;
    if (!host_if_virtual())
        return REAL(gethostbyname2)(name, family);
    gethostbyname2_r(name, family, &static_entry, static_bytes, sizeof static_bytes, &result,
                     &h_errno);
    return result;
}

MODEL_EXPORT struct hostent *gethostbyname(const char *name)
{
    return host_if_virtual() ? gethostbyname2(name, AF_INET) : REAL(gethostbyname)(name);
}

MODEL_EXPORT struct hostent *gethostbyaddr(const void *address, socklen_t length, int family)
{
    struct hostent *result;
    if (!host_if_virtual())
        return REAL(gethostbyaddr)(address, length, family);
    gethostbyaddr_r(address, length, family, &static_entry, static_bytes, sizeof static_bytes,
                    &result, &h_errno);
    return result;
}
