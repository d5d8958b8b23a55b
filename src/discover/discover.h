/* What the upper layers need from discovery, besides the public snapshot. All is thread-safe. */
#ifndef VBI_DISCOVER_H
#define VBI_DISCOVER_H

#include <netinet/in.h>
#include <stdbool.h>
#include <verbena/ports.h>

/* An IP address with its port number. */
union vbi_sockaddr {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

enum {
    VBI_TEXT_MAX = 80
}; /* room for an address with scope and port, a GID or a GUID */

/* Each returns @text. A port number of 0 is left out, and a v4-mapped address is shown as IPv4. */
const char *vbi_sockaddr_text(const struct sockaddr *address, char text[VBI_TEXT_MAX]);
const char *vbi_gid_text(const uint8_t gid[16], char text[VBI_TEXT_MAX]);
const char *vbi_guid_text(uint64_t guid, char text[VBI_TEXT_MAX]);

/* An IP address as 16 bytes, with IPv4 mapped as ::ffff:a.b.c.d, and the way back. */
void vbi_ip_from_sockaddr(const struct sockaddr *address, uint8_t ip[16]);
void vbi_ip_to_sockaddr(const uint8_t ip[16], uint16_t port, union vbi_sockaddr *address);
bool vbi_ip_is_v4(const uint8_t ip[16]);
bool vbi_ip_is_link_local(const uint8_t ip[16]);

/* Whether @ip lies in the subnet of @local. */
bool vbi_address_is_near(const vb_address *local, const uint8_t ip[16]);

/* "host[:port]", "[v6]:port", a bare IPv6 address, "guid:GUID[@port]", or ":port". */
struct vbi_target {
    char host[256]; /* empty for a GUID or a wildcard */
    uint64_t guid;  /* 0 unless the target is one */
    uint16_t port;
};

/* Only a listener may leave out the host, or use port 0. */
int vbi_target_parse(const char *text, bool listening, struct vbi_target *target);

/* Whether the host is a literal address, so that a look-up cannot block. */
bool vbi_target_is_numeric(const struct vbi_target *target);

enum {
    VBI_ADDRESSES_MAX = 32
};

/* Ask the name service. Returns how many distinct addresses it stored, at least one, or a code. */
int vbi_target_lookup(const struct vbi_target *target,
                      union vbi_sockaddr addresses[VBI_ADDRESSES_MAX]);

/*
 * A selector is a list, by commas, of DEV, DEV:PORT, GUID, interface, address or subnet. NULL
 * selects everything. The check fails on bad syntax and on an item that matches nothing on @host,
 * listing what there is.
 */
int vbi_selector_check(const char *selector, const vb_host *host);
bool vbi_port_selected(const char *selector, const vb_port *port);

/* An interface or a subnet selects only its own addresses of a port. */
bool vbi_address_selected(const char *selector, const vb_address *address);

/* Fail with VB_ENODEV, saying why @host has no usable port among those selected, and the cure. */
int vbi_fail_no_port(const char *selector, const vb_host *host);

/* What the subnet manager says of a path on InfiniBand. */
struct vbi_path_record {
    uint32_t mtu; /* bytes */
    uint16_t dlid;
    uint8_t service_level;
};

/*
 * Ask for the path from @port to @gid in partition @pkey, blocking for up to @timeout_ms. Answers
 * are cached for the process. VB_EUNREACH means that there is no such path, and any other code
 * that the question could not be asked.
 */
int vbi_path_lookup(const vb_port *port, const uint8_t gid[16], uint16_t pkey, int timeout_ms,
                    struct vbi_path_record *record);

/* Drop the cached paths, after a port or the subnet manager changed. */
void vbi_path_forget(void);

#endif
