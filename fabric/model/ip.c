#include "model/ip.h"

#include <arpa/inet.h>
#include <stddef.h>
#include <string.h>

enum {
    V4_OFFSET = 12
};

struct model_ip model_ip_v4(uint32_t host_order)
{
    struct model_ip ip = {.bytes = {[10] = 0xff, [11] = 0xff}};
    uint32_t word = htonl(host_order);
    memcpy(ip.bytes + V4_OFFSET, &word, sizeof word);
    return ip;
}

struct model_ip model_ip_any(bool v4)
{
    return v4 ? model_ip_v4(INADDR_ANY) : (struct model_ip){0};
}

struct model_ip model_ip_loopback(bool v4)
{
    return v4 ? model_ip_v4(INADDR_LOOPBACK) : (struct model_ip){.bytes[15] = 1};
}

bool model_ip_parse(const char *text, struct model_ip *ip)
{
    *ip = model_ip_any(true);
    return inet_pton(AF_INET, text, ip->bytes + V4_OFFSET) == 1 ||
           inet_pton(AF_INET6, text, ip->bytes) == 1;
}

struct model_ip_text model_ip_format(struct model_ip ip)
{
    struct model_ip_text out = {""};
    inet_ntop(model_ip_family(ip), ip.bytes + (model_ip_is_v4(ip) ? V4_OFFSET : 0), out.text,
              sizeof out.text);
    return out;
}

uint32_t model_ip_low_word(struct model_ip ip)
{
    uint32_t word;
    memcpy(&word, ip.bytes + V4_OFFSET, sizeof word);
    return ntohl(word);
}

bool model_ip_equal(struct model_ip a, struct model_ip b)
{
    return memcmp(a.bytes, b.bytes, sizeof a.bytes) == 0;
}

bool model_ip_is_v4(struct model_ip ip)
{
    struct model_ip prefix = model_ip_any(true);
    return memcmp(ip.bytes, prefix.bytes, V4_OFFSET) == 0;
}

int model_ip_family(struct model_ip ip)
{
    return model_ip_is_v4(ip) ? AF_INET : AF_INET6;
}

bool model_ip_is_any(struct model_ip ip)
{
    return model_ip_equal(ip, model_ip_any(model_ip_is_v4(ip)));
}

bool model_ip_is_loopback(struct model_ip ip)
{
    if (model_ip_is_v4(ip))
        return ip.bytes[V4_OFFSET] == IN_LOOPBACKNET;
    return model_ip_equal(ip, model_ip_loopback(false));
}

bool model_ip_is_link_local(struct model_ip ip)
{
    return ip.bytes[0] == 0xfe && (ip.bytes[1] & 0xc0) == 0x80;
}

bool model_ip_is_multicast(struct model_ip ip)
{
    return model_ip_is_v4(ip) ? IN_MULTICAST(model_ip_low_word(ip)) : ip.bytes[0] == 0xff;
}

bool model_ip_in_subnet(struct model_ip ip, struct model_ip subnet, unsigned prefix_bits)
{
    if (model_ip_is_v4(ip) != model_ip_is_v4(subnet))
        return false;
    unsigned bits = prefix_bits + (model_ip_is_v4(ip) ? 8 * V4_OFFSET : 0);
    unsigned whole = bits / 8, rest = bits % 8;
    return memcmp(ip.bytes, subnet.bytes, whole) == 0 &&
           (!rest || (ip.bytes[whole] ^ subnet.bytes[whole]) >> (8 - rest) == 0);
}

bool model_ip_from_sockaddr(const struct sockaddr *address, struct model_ip *ip, uint16_t *port)
{
    sa_family_t family;
    memcpy(&family, address, sizeof family);
    if (family != AF_INET && family != AF_INET6)
        return false;
    struct sockaddr_in v4;
    memcpy(&v4, address, sizeof v4);
    if (port)
        *port = ntohs(v4.sin_port); /* at the same place in both families */
    if (family == AF_INET)
        *ip = model_ip_v4(ntohl(v4.sin_addr.s_addr));
    else
        memcpy(ip, (const char *)address + offsetof(struct sockaddr_in6, sin6_addr), sizeof *ip);
    return true;
}

socklen_t model_ip_to_sockaddr(struct model_ip ip, uint16_t port, int family, void *out)
{
    if (family == AF_INET) {
        struct sockaddr_in v4 = {.sin_family = AF_INET, .sin_port = htons(port)};
        v4.sin_addr.s_addr = htonl(model_ip_low_word(ip));
        memcpy(out, &v4, sizeof v4);
        return sizeof v4;
    }
    struct sockaddr_in6 v6 = {.sin6_family = AF_INET6, .sin6_port = htons(port)};
    memcpy(&v6.sin6_addr, ip.bytes, sizeof ip.bytes);
    memcpy(out, &v6, sizeof v6);
    return sizeof v6;
}
