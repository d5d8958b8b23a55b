/*
 * Records over TCP, each behind a 16-bit length: control messages, and those of a job's rendezvous.
 *
 * A Unix socket carries the same records, and its messages may bring descriptors.
 *
 * A socket with a loop never blocks, and tells its owner what happens. One without is for a thread
 * that may block, in vbi_socket_await().
 */
#pragma once

#include "base/list.h"
#include "base/loop.h"
#include "connect/message.h"
#include "discover/address.h"

#include <sys/un.h>

struct vbi_socket;

/* Each may close the socket, or give it another owner. */
struct vbi_socket_calls {
    void (*connected)(struct vbi_socket *socket);
    void (*message)(struct vbi_socket *socket, const struct vbi_message *message);
    /* Close the socket. @code is this thread's last failure; VB_ECLOSED if the peer hung up. */
    void (*failed)(struct vbi_socket *socket, int code);
    void (*record)(struct vbi_socket *socket, struct vbi_wire in); /* in place of `message` */
};

struct vbi_socket {
    struct vbi_loop *loop;
    const struct vbi_socket_calls *calls;
    void *owner;
    struct vbi_node node;    /* for the owner */
    struct vbi_timer timer;  /* likewise */
    union vbi_sockaddr peer; /* of a Unix socket, only the family */
    pid_t pid;               /* the peer's, after vbi_socket_check_user(); 0 if it cannot be seen */
    bool is_connected;

    struct vbi_watch watch;
    uint8_t head[2], *body;
    size_t filled;            /* of head and body together */
    int fds[VBI_MESSAGE_FDS]; /* that have come with them */
    uint8_t fd_count;
    bool lost_fds;
};

static inline bool vbi_socket_is_local(const struct vbi_socket *socket)
{
    return socket->peer.any.sa_family == AF_UNIX;
}

/* The caller sets `calls` and `owner` before the loop's next round. */
int vbi_socket_connect(struct vbi_loop *loop, const union vbi_sockaddr *address,
                       struct vbi_socket **socket);

/* Write the abstract address that @name stands for, and return its length. */
socklen_t vbi_local_address(uint64_t name, struct sockaddr_un *address);

/*
 * The same to the Unix socket @name, but it is connected at once. VB_EREFUSED means that nobody
 * listens there, VB_EACCESS that another user does, and VB_EBUSY that too many others wait.
 */
int vbi_socket_connect_local(struct vbi_loop *loop, uint64_t name, struct vbi_socket **socket);

/* Fail unless the other end of a Unix socket is this user's. */
int vbi_socket_check_user(struct vbi_socket *socket);

/*
 * Send one record. If that takes until @deadline, shut the socket down. 0 does not block. After
 * VB_EBUSY the kernel has too many descriptors in flight, and nothing was sent.
 */
int vbi_socket_write(struct vbi_socket *socket, const void *bytes, size_t len, int64_t deadline);
int vbi_socket_send(struct vbi_socket *socket, const struct vbi_message *message, int64_t deadline);

/* Wait for the next record, which stays in @in until the next call. */
int vbi_socket_await(struct vbi_socket *socket, struct vbi_wire *in, int64_t deadline);

/* Take @socket off its loop and out of its owner's list. */
void vbi_socket_detach(struct vbi_socket *socket);

/* NULL does nothing. */
void vbi_socket_close(struct vbi_socket *socket);

/* Free @socket between two records, and give its descriptor. */
int vbi_socket_unwrap(struct vbi_socket *socket);

/* Takes over @fd. */
int vbi_socket_wrap(struct vbi_loop *loop, int fd, const union vbi_sockaddr *peer,
                    bool is_connected, struct vbi_socket **socket);
