/* Translating between a virtual host's socket addresses and the aliases that the kernel sees. */
#ifndef FABRIC_HOST_TRANSLATE_H
#define FABRIC_HOST_TRANSLATE_H

#include <netinet/in.h>
#include <stdbool.h>

struct socket_address {
    union {
        struct sockaddr plain;
        struct sockaddr_in6 v6;
        struct sockaddr_storage storage;
    };
    socklen_t length;
};

/* Those that return int give 0 or an errno value. @address is whole, and AF_INET or AF_INET6. */

int translate_bind(int fd, const struct socket_address *address);

/* To be called before listen(), on a socket of any family. */
int translate_listen(int fd);

/* Replace @address with the one to connect or send to, binding the socket first if need be. */
int translate_destination(int fd, struct socket_address *address, bool connecting);

/* Replace what the kernel gave as the socket's own address, or a peer's. Any family will do. */
void translate_own(int fd, struct socket_address *address);
void translate_peer(int fd, struct socket_address *address, bool connected);

#endif
