/* Control messages over TCP, each behind a 16-bit length. Nothing here blocks. */
#ifndef VBI_SOCKET_H
#define VBI_SOCKET_H

#include "connect/agent.h"

struct vbi_socket;

/* Each may close the socket, or give it another owner. */
struct vbi_socket_calls {
    void (*connected)(struct vbi_socket *socket);
    void (*message)(struct vbi_socket *socket, const struct vbi_message *message);
    /* It must be closed now. @code is this thread's last failure; VB_ECLOSED if the peer hung up.
     */
    void (*failed)(struct vbi_socket *socket, int code);
};

struct vbi_socket {
    struct vbi_agent *agent;
    const struct vbi_socket_calls *calls;
    void *owner;
    struct vbi_node node;   /* for the owner */
    struct vbi_timer timer; /* likewise */
    union vbi_sockaddr peer;
    bool is_connected;

    struct vbi_watch watch;
    uint8_t head[2], *body;
    size_t filled; /* of head and body together */
};

int vbi_socket_connect(struct vbi_agent *agent, const union vbi_sockaddr *address,
                       const struct vbi_socket_calls *calls, void *owner,
                       struct vbi_socket **socket);

/* A message that does not fit the kernel's buffer means a peer that does not read: it is cut off.
 */
void vbi_socket_send(struct vbi_socket *socket, const struct vbi_message *message);

/* NULL does nothing. */
void vbi_socket_close(struct vbi_socket *socket);

/* Takes over @fd. The caller sets `calls` before the loop's next round. */
int vbi_socket_wrap(struct vbi_agent *agent, int fd, const union vbi_sockaddr *peer,
                    bool is_connected, struct vbi_socket **socket);

struct vbi_tcp_listener {
    struct vbi_agent *agent;
    void (*accepted)(struct vbi_socket *socket, void *owner);
    void *owner;
    uint16_t port;
    int shortage;      /* the errno value that keeps a caller waiting, or 0 */
    int last_shortage; /* the latest such value, which stays */
    int64_t last_shortage_at;
    struct vbi_watch watch;
    struct vbi_timer pause;
};

/* A NULL @address means all of them, in both families. */
int vbi_tcp_listen(struct vbi_agent *agent, const union vbi_sockaddr *address, uint16_t port,
                   bool shares_port, struct vbi_tcp_listener **listener);
void vbi_tcp_listener_close(struct vbi_tcp_listener *listener);

/* The listening descriptor alone, non-blocking; or a negative code. Stores the port that it got. */
int vbi_tcp_listen_fd(const union vbi_sockaddr *address, uint16_t *port, bool shares_port);

socklen_t vbi_sockaddr_len(const union vbi_sockaddr *address);
void vbi_sockaddr_set_port(union vbi_sockaddr *address, uint16_t port);

#endif
