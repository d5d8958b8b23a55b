#include "discover/address.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <endian.h>
#include <net/if.h>
#include <stdio.h>
#include <string.h>

static const uint8_t v4_prefix[12] = {[10] = 0xff, [11] = 0xff};

const uint8_t vbi_loopback_v4[16] = {[10] = 0xff, 0xff, 127, 0, 0, 1};

bool vbi_ip_is_v4(const uint8_t ip[16])
{
    return memcmp(ip, v4_prefix, sizeof v4_prefix) == 0;
}

bool vbi_ip_is_link_local(const uint8_t ip[16])
{
    return ip[0] == 0xfe && (ip[1] & 0xc0) == 0x80;
}

const uint8_t *vbi_ip_from_sockaddr(const struct sockaddr *address, uint8_t ip[16])
{
    const void *any = address;
    if (address->sa_family == AF_INET) {
        memcpy(ip, v4_prefix, sizeof v4_prefix);
        memcpy(ip + sizeof v4_prefix, &((const struct sockaddr_in *)any)->sin_addr, 4);
    } else if (address->sa_family == AF_INET6) {
        memcpy(ip, &((const struct sockaddr_in6 *)any)->sin6_addr, 16);
    } else {
        memset(ip, 0, 16);
    }
    return ip;
}

void vbi_ip_to_sockaddr(const uint8_t ip[16], uint16_t port, union vbi_sockaddr *address)
{
    memset(address, 0, sizeof *address);
    if (vbi_ip_is_v4(ip)) {
        address->v4.sin_family = AF_INET;
        address->v4.sin_port = htons(port);
        memcpy(&address->v4.sin_addr, ip + sizeof v4_prefix, 4);
    } else {
        address->v6.sin6_family = AF_INET6;
        address->v6.sin6_port = htons(port);
        memcpy(&address->v6.sin6_addr, ip, 16);
    }
}

socklen_t vbi_sockaddr_len(const union vbi_sockaddr *address)
{
    return address->any.sa_family == AF_INET ? sizeof address->v4 : sizeof address->v6;
}

void vbi_sockaddr_set_port(union vbi_sockaddr *address, uint16_t port)
{
    address->v4.sin_port = htons(port); /* Both families keep it in the same place. */
}

uint32_t vbi_sockaddr_scope(const struct sockaddr *address)
{
    const void *any = address;
    return address->sa_family == AF_INET6 ? ((const struct sockaddr_in6 *)any)->sin6_scope_id : 0;
}

const struct sockaddr *vbi_sockaddr_bare(const struct sockaddr *address, union vbi_sockaddr *bare)
{
    vbi_ip_to_sockaddr(VBI_IP(address), 0, bare);
    if (bare->any.sa_family == AF_INET6)
        bare->v6.sin6_scope_id = vbi_sockaddr_scope(address);
    return &bare->any;
}

bool vbi_sockaddr_is_among(const union vbi_sockaddr *address, const union vbi_sockaddr *list,
                           unsigned count)
{
    while (count && memcmp(&list[count - 1].v6, &address->v6, sizeof address->v6) != 0)
        count--;
    return count;
}

bool vbi_ip_same_subnet(const uint8_t a[16], const uint8_t b[16], unsigned prefix_len)
{
    unsigned bits = prefix_len + (vbi_ip_is_v4(a) ? 8 * sizeof v4_prefix : 0);
    if (vbi_ip_is_v4(a) != vbi_ip_is_v4(b) || bits > 128 || memcmp(a, b, bits / 8) != 0)
        return false;
    return bits % 8 == 0 || (a[bits / 8] ^ b[bits / 8]) >> (8 - bits % 8) == 0;
}

const char *vbi_sockaddr_text(const struct sockaddr *address, char text[VBI_TEXT_MAX])
{
    const void *any = address;
    char host[INET6_ADDRSTRLEN], scope[IF_NAMESIZE + 1] = "";
    const uint8_t *ip = VBI_IP(address);
    bool v4 = vbi_ip_is_v4(ip);
    inet_ntop(v4 ? AF_INET : AF_INET6, v4 ? ip + sizeof v4_prefix : ip, host, sizeof host);

    uint32_t scope_id = vbi_sockaddr_scope(address);
    if (scope_id && if_indextoname(scope_id, scope + 1))
        scope[0] = '%';
    else if (scope_id)
        snprintf(scope, sizeof scope, "%%%u", scope_id);

    /* Both families keep the port number in the same place. */
    unsigned port = ntohs(((const struct sockaddr_in *)any)->sin_port);
    if (port)
        snprintf(text, VBI_TEXT_MAX, v4 ? "%s%s:%u" : "[%s%s]:%u", host, scope, port);
    else
        snprintf(text, VBI_TEXT_MAX, "%s%s", host, scope);
    return text;
}

const char *vbi_ip_text(const uint8_t ip[16], char text[VBI_TEXT_MAX])
{
    union vbi_sockaddr address;
    vbi_ip_to_sockaddr(ip, 0, &address);
    return vbi_sockaddr_text(&address.any, text);
}

const char *vbi_gid_text(const uint8_t gid[16], char text[VBI_TEXT_MAX])
{
    inet_ntop(AF_INET6, gid, text, VBI_TEXT_MAX);
    return text;
}

uint64_t vbi_gid_guid(const uint8_t gid[16])
{
    uint64_t guid;
    memcpy(&guid, gid + 8, sizeof guid);
    return be64toh(guid);
}

const char *vbi_guid_text(uint64_t guid, char text[VBI_TEXT_MAX])
{
    snprintf(text, VBI_TEXT_MAX, "%04x:%04x:%04x:%04x", (uint16_t)(guid >> 48),
             (uint16_t)(guid >> 32), (uint16_t)(guid >> 16), (uint16_t)guid);
    return text;
}

bool vbi_guid_parse(const char *text, uint64_t *guid)
{
    bool prefixed = strncasecmp(text, "0x", 2) == 0;
    text += prefixed ? 2 : 0;
    size_t group = strcspn(text, ":-");
    if (group != 16 && (prefixed || (group != 2 && group != 4)))
        return false;

    uint64_t value = 0;
    for (size_t digits = 0; digits < 16; digits++, text++) {
        if (digits && digits % group == 0) {
            if (*text != ':' && *text != '-')
                return false;
            text++;
        }
        int digit = tolower((unsigned char)*text);
        if (!isxdigit(digit))
            return false;
        value = value << 4 | (isdigit(digit) ? digit - '0' : digit - 'a' + 10);
    }
    if (*text)
        return false;
    *guid = value;
    return true;
}
