/* What the upper layers need from discovery, besides the public snapshot. All is thread-safe. */
#ifndef VBI_DISCOVER_H
#define VBI_DISCOVER_H

#include <netinet/in.h>
#include <stdbool.h>
#include <verbena/ports.h>

/* Loop over a list of the snapshot, and over the ports of all its devices. */
#define VBI_WALK(item, first) \
    for (__typeof__(&*(first)) item = (first); (item); (item) = (item)->next)
#define VBI_WALK_PORTS(port, host)                                  \
    for (const vb_port *(port) = vbi_next_port(host, NULL); (port); \
         (port) = vbi_next_port(host, port))

const vb_port *vbi_next_port(const vb_host *host, const vb_port *after);

/*
 * Why rdma_cm must not resolve an address from @port, or NULL if it may. A NULL @port stands for
 * whichever the routing table picks. Ask first: librdmacm crashes on a card whose GUID is zero.
 */
const char *vbi_why_no_cm(const vb_host *host, const vb_port *port);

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
const char *vbi_gid_text(const uint8_t gid[16], char text[VBI_TEXT_MAX]);
const char *vbi_guid_text(uint64_t guid, char text[VBI_TEXT_MAX]);

/* The interface index of a link-local IPv6 address, or 0. */
uint32_t vbi_sockaddr_scope(const struct sockaddr *address);

/* An IP address as 16 bytes, with IPv4 mapped as ::ffff:a.b.c.d, and the way back. */
void vbi_ip_from_sockaddr(const struct sockaddr *address, uint8_t ip[16]);
void vbi_ip_to_sockaddr(const uint8_t ip[16], uint16_t port, union vbi_sockaddr *address);
bool vbi_ip_is_v4(const uint8_t ip[16]);
bool vbi_ip_is_link_local(const uint8_t ip[16]);

/* Whether two addresses share their first @prefix_len bits, counted in their common family. */
bool vbi_ip_same_subnet(const uint8_t a[16], const uint8_t b[16], unsigned prefix_len);

/* The lower half of a GID, which on InfiniBand is its port's GUID. */
uint64_t vbi_gid_guid(const uint8_t gid[16]);

/* A GID as an address for rdma_cm's RDMA_PS_TCP. A @port of 0 stands for any. */
void vbi_gid_to_sockaddr(const uint8_t gid[16], uint16_t pkey, uint16_t port,
                         struct sockaddr_storage *address);

/* Read a GUID: 16 hex digits, bare, after "0x", or in groups of two or four. */
bool vbi_guid_parse(const char *text, uint64_t *guid);

/* Whether @ip lies in the subnet of @local. */
bool vbi_address_is_near(const vb_address *local, const uint8_t ip[16]);

/*
 * The port's address @own, or NULL. If several interfaces have it, the one with @peer in its
 * subnet, or else the one with the widest subnet.
 */
const vb_address *vbi_address_toward(const vb_port *port, const uint8_t own[16],
                                     const uint8_t peer[16]);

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

/* The same in three steps, of which only the last blocks. A question outlives its snapshot. */
struct vbi_path_question {
    struct vbi_path_ends {
        uint8_t source[16], destination[16];
        uint16_t pkey;
    } ends;
    char port[VBI_TEXT_MAX];
};

int vbi_path_pose(const vb_port *port, const uint8_t gid[16], uint16_t pkey,
                  struct vbi_path_question *question);
bool vbi_path_recall(const struct vbi_path_question *question, struct vbi_path_record *record);
int vbi_path_ask(const struct vbi_path_question *question, int timeout_ms,
                 struct vbi_path_record *record);

/* Read the record of a route that rdma_cm has resolved. False if it has none, as on iWARP. */
struct rdma_route;
bool vbi_path_of_route(const struct rdma_route *route, struct vbi_path_record *record);

/* Drop the cached paths, after a port or the subnet manager changed. */
void vbi_path_forget(void);

#endif
