#include "transport/tcp/exit.h"

#include "base/fork.h"
#include "transport/tcp/send_queue.h"

#include <linux/sockios.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <time.h>

/* A peer may be unreachable, and a thread that exits in a signal handler may hold a lock itself. */
enum {
    PATIENCE_S = 1
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct vbi_list ifaces;
static _Atomic pid_t owner; /* of the list; a forked child begins its own */

void vbi_tcp_exit_add(struct vbi_tcp_iface *iface)
{
    vbi_fork_hold();
    pthread_mutex_lock(&lock);
    if (owner != getpid())
        vbi_list_init(&ifaces);
    owner = getpid();
    vbi_append(&ifaces, &iface->exit_node);
    pthread_mutex_unlock(&lock);
    vbi_fork_release();
}

void vbi_tcp_exit_remove(struct vbi_tcp_iface *iface)
{
    vbi_fork_hold();
    pthread_mutex_lock(&lock);
    vbi_unlist(&iface->exit_node);
    pthread_mutex_unlock(&lock);
    vbi_fork_release();
}

/*
 * A socket is reset if it closes with input unread, or if more arrives later. The kernel then drops
 * what it has yet to send or to retransmit.
 */
static void await_kernel_acks(struct vbi_tcp_iface *iface, int *ms_left)
{
    VBI_EACH (link, &iface->links, struct vbi_tcp_link, node) {
        struct pollfd hangup = {.fd = link->fd};
        int unacked;
        while (*ms_left > 0 && link->state == VBI_TCP_OPEN &&
               ioctl(link->fd, SIOCOUTQ, &unacked) == 0 && unacked && poll(&hangup, 1, 1) <= 0)
            --*ms_left;
    }
}

/* A destructor runs after the program's own exit handlers, which may send too. */
__attribute__((destructor)) static void send_at_exit(void)
{
    struct timespec deadline;
    int ms_left = PATIENCE_S * 1000;
    if (owner != getpid())
        return;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += PATIENCE_S;
    if (pthread_mutex_timedlock(&lock, &deadline))
        return;
    VBI_EACH (iface, &ifaces, struct vbi_tcp_iface, exit_node) {
        iface->is_wanted = true;
        bool is_locked = pthread_mutex_timedlock(&iface->lock, &deadline) == 0;
        iface->is_wanted = false;
        if (!is_locked)
            continue;
        vbi_tcp_end_burst(iface);
        await_kernel_acks(iface, &ms_left);
        vbi_tcp_unlock(iface);
    }
    pthread_mutex_unlock(&lock);
}
