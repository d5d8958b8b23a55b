/* Listening on TCP, or on a Unix socket. */
#pragma once

#include "connect/tcp.h"

struct vbi_tcp_listener {
    struct vbi_loop *loop;
    void (*accepted)(struct vbi_socket *socket, void *owner); /* it sets the socket's `calls` */
    void *owner;
    uint16_t port;
    int shortage;      /* the errno value that keeps a caller waiting, or 0 */
    int last_shortage; /* the latest such value, which stays */
    int64_t last_shortage_at;
    struct vbi_watch watch;
    struct vbi_timer pause;
};

/* A NULL @address means all of them, in both families. The caller sets `accepted` and `owner`. */
int vbi_tcp_listen(struct vbi_loop *loop, const union vbi_sockaddr *address, uint16_t port,
                   bool shares_port, struct vbi_tcp_listener **listener);

/* The same in two steps. Between them the port is held, and callers are refused. */
int vbi_tcp_bind(struct vbi_loop *loop, const union vbi_sockaddr *address, uint16_t port,
                 bool shares_port, struct vbi_tcp_listener **listener);
int vbi_tcp_listener_start(struct vbi_tcp_listener *listener);

/* The same at the Unix socket that vbi_socket_connect_local() reaches by @name. */
int vbi_local_listen(struct vbi_loop *loop, uint64_t name, struct vbi_tcp_listener **listener);

void vbi_tcp_listener_close(struct vbi_tcp_listener *listener);
