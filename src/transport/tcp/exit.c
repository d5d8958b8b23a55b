#include "transport/tcp/exit.h"

#include "base/fork.h"
#include "transport/tcp/send_queue.h"

#include <time.h>

/* The thread that exits may hold a lock itself, if it is in a signal handler. */
#define PATIENCE_NS (100 * VBI_MS)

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

/* A destructor runs after the program's own exit handlers, which may send too. */
__attribute__((destructor)) static void send_at_exit(void)
{
    struct timespec deadline;
    if (owner != getpid())
        return;
    clock_gettime(CLOCK_REALTIME, &deadline);
    int64_t ns = deadline.tv_nsec + PATIENCE_NS;
    deadline = (struct timespec){deadline.tv_sec + ns / (1000 * VBI_MS), ns % (1000 * VBI_MS)};
    if (pthread_mutex_timedlock(&lock, &deadline))
        return;
    VBI_EACH (iface, &ifaces, struct vbi_tcp_iface, exit_node) {
        iface->is_wanted = true;
        bool is_locked = pthread_mutex_timedlock(&iface->lock, &deadline) == 0;
        iface->is_wanted = false;
        if (!is_locked)
            continue;
        vbi_tcp_end_burst(iface);
        vbi_tcp_unlock(iface);
    }
    pthread_mutex_unlock(&lock);
}
