/* IPv4 and IPv6 addresses in one 16-byte form, the same as a RoCE GID's. */
#ifndef FABRIC_MODEL_IP_H
#define FABRIC_MODEL_IP_H

#include <netinet/in.h>
#include <stdbool.h>
#include <stdint.h>

/* IPv4 is held as ::ffff:a.b.c.d. */
struct model_ip {
    uint8_t bytes[16];
};

struct model_ip_text {
    char text[INET6_ADDRSTRLEN];
};

/* For printf(); lasts until the end of the full expression. */
#define MODEL_IP_TEXT(ip) (model_ip_format(ip).text)

struct model_ip model_ip_v4(uint32_t host_order);
struct model_ip model_ip_any(bool v4);
struct model_ip model_ip_loopback(bool v4);
bool model_ip_parse(const char *text, struct model_ip *ip);
struct model_ip_text model_ip_format(struct model_ip ip);

/* The last four bytes, in host order. */
uint32_t model_ip_low_word(struct model_ip ip);

bool model_ip_equal(struct model_ip a, struct model_ip b);
bool model_ip_is_v4(struct model_ip ip);
bool model_ip_is_any(struct model_ip ip);
bool model_ip_is_loopback(struct model_ip ip); /* 127/8 or ::1 */
bool model_ip_is_link_local(struct model_ip ip);
bool model_ip_is_multicast(struct model_ip ip);
bool model_ip_in_subnet(struct model_ip ip, struct model_ip subnet, unsigned prefix_bits);

/* False unless @address is AF_INET or AF_INET6. @port, in host order, may be NULL. */
bool model_ip_from_sockaddr(const struct sockaddr *address, struct model_ip *ip, uint16_t *port);

/* Write a socket address of @family, for which @out must have room, and return its length. */
socklen_t model_ip_to_sockaddr(struct model_ip ip, uint16_t port, int family, void *out);

/* AF_INET or AF_INET6. */
int model_ip_family(struct model_ip ip);

#endif
