/* IP addresses, GIDs and GUIDs: converting, comparing and printing them. */
#pragma once

#include <netinet/in.h>
#include <stdbool.h>

/* An IP address with its port number. */
union vbi_sockaddr {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

/* Room for an address with scope and port, a GID or a GUID. */
enum {
    VBI_TEXT_MAX = 80
};

/* Each returns @text. A port number of 0 is left out, and a v4-mapped address is shown as IPv4. */
const char *vbi_sockaddr_text(const struct sockaddr *address, char text[VBI_TEXT_MAX]);
const char *vbi_ip_text(const uint8_t ip[16], char text[VBI_TEXT_MAX]);
const char *vbi_gid_text(const uint8_t gid[16], char text[VBI_TEXT_MAX]);
const char *vbi_guid_text(uint64_t guid, char text[VBI_TEXT_MAX]);

/* The same for use in one expression or block. */
#define VBI_ADDRESS_TEXT(address) vbi_sockaddr_text(address, (char[VBI_TEXT_MAX]){0})
#define VBI_IP_TEXT(ip) vbi_ip_text(ip, (char[VBI_TEXT_MAX]){0})
#define VBI_GID_TEXT(gid) vbi_gid_text(gid, (char[VBI_TEXT_MAX]){0})
#define VBI_GUID_TEXT(guid) vbi_guid_text(guid, (char[VBI_TEXT_MAX]){0})

/* The interface index of a link-local IPv6 address, or 0. */
uint32_t vbi_sockaddr_scope(const struct sockaddr *address);

/* An IP address as 16 bytes, with IPv4 mapped as ::ffff:a.b.c.d, and the way back. */
const uint8_t *vbi_ip_from_sockaddr(const struct sockaddr *address, uint8_t ip[16]);
#define VBI_IP(address) vbi_ip_from_sockaddr(address, (uint8_t[16]){0})
void vbi_ip_to_sockaddr(const uint8_t ip[16], uint16_t port, union vbi_sockaddr *address);
bool vbi_ip_is_v4(const uint8_t ip[16]);
bool vbi_ip_is_link_local(const uint8_t ip[16]);

/* Whether two addresses share their first @prefix_len bits, counted in their common family. */
bool vbi_ip_same_subnet(const uint8_t a[16], const uint8_t b[16], unsigned prefix_len);

/* The lower half of a GID, which on InfiniBand is its port's GUID. */
uint64_t vbi_gid_guid(const uint8_t gid[16]);

/* Store @address with no port number and all unused bytes zero, so that two compare whole. */
const struct sockaddr *vbi_sockaddr_bare(const struct sockaddr *address, union vbi_sockaddr *bare);
bool vbi_sockaddr_is_among(const union vbi_sockaddr *address, const union vbi_sockaddr *list,
                           unsigned count);

socklen_t vbi_sockaddr_len(const union vbi_sockaddr *address);
void vbi_sockaddr_set_port(union vbi_sockaddr *address, uint16_t port);

/* 127.0.0.1, as 16 bytes. */
extern const uint8_t vbi_loopback_v4[16];

/* Read a GUID: 16 hex digits, bare, after "0x", or in groups of two or four. */
bool vbi_guid_parse(const char *text, uint64_t *guid);
