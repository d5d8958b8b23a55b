#include "host/dead_path.h"

#include "base/raw.h"
#include "host/aliases.h"
#include "model/faults.h"
#include "model/process.h"

#include <dirent.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    /* Minimum TTLs. Both drop every packet; the value records why. */
    NO_NEIGHBOUR = 254,
    NO_ANSWER = 255,
    NEIGHBOUR_FAILS_MS = 3071 /* three probes; an unusual value, to tell it from the program's */
};

/* This file uses raw calls, or ThreadSanitizer would report our use of the program's sockets. */
static void set_option(int fd, int level, int name, int value)
{
    syscall(SYS_setsockopt, fd, level, name, &value, sizeof value);
}

static struct place place_at(int fd, long call)
{
    struct sockaddr_storage name = {0};
    struct place place = {ALIAS_NONE, 0, raw_socket_option(fd, SOL_SOCKET, SO_TYPE) == SOCK_DGRAM};
    struct model_ip ip;
    if (syscall(call, fd, &name, &(socklen_t){sizeof name}) == 0 &&
        model_ip_from_sockaddr((struct sockaddr *)&name, &ip, &place.port))
        place.alias = alias_at(ip);
    return place;
}

static void connect_to(int fd, struct place place)
{
    struct sockaddr_storage name;
    socklen_t length = model_ip_to_sockaddr(alias_real_ip(place.alias), place.port,
                                            raw_socket_option(fd, SOL_SOCKET, SO_DOMAIN), &name);
    syscall(SYS_connect, fd, &name, length);
}

static void review_datagram(int fd, struct place own, const struct alias_note *note)
{
    static struct sock_filter drop = BPF_STMT(BPF_RET | BPF_K, 0);
    struct sock_fprog filter = {1, &drop};
    struct host_route route = alias_noted_route(note);
    socklen_t filter_length = 0;
    if (place_at(fd, SYS_getpeername).alias == ALIAS_NONE)
        return;
    if (route.source && host_route_obstacle(route)) {
        if (syscall(SYS_setsockopt, fd, SOL_SOCKET, SO_ATTACH_FILTER, &filter, sizeof filter))
            own.alias = ALIAS_NOWHERE;
        connect_to(fd, own);
        return;
    }
    syscall(SYS_getsockopt, fd, SOL_SOCKET, SO_GET_FILTER, NULL, &filter_length);
    if (filter_length != filter.len)
        return;
    if (route.source) {
        struct place target = {alias_of_address(route.target), note->dialled_port, true};
        target.alias = alias_listener(host_interface_of(route.target)->host, target);
        connect_to(fd, target);
    }
    set_option(fd, SOL_SOCKET, SO_DETACH_FILTER, 0);
}

/* A failed neighbour lookup soon gives an error. A partition beyond a router gives none. */
static int drop_cause(struct host_route route)
{
    if (!route.source || !host_route_obstacle(route))
        return 0;
    if (!route.target ||
        model_ip_in_subnet(route.target->ip, route.source->ip, route.source->prefix_bits))
        return NO_NEIGHBOUR;
    return model_hosts_are_partitioned(host_interface_of(route.source)->host,
                                       host_interface_of(route.target)->host)
               ? NO_ANSWER
               : NO_NEIGHBOUR;
}

static bool has_error(int fd)
{
    struct pollfd state = {.fd = fd};
    syscall(SYS_ppoll, &state, 1, &(struct timespec){0}, NULL, 0);
    return state.revents & POLLERR;
}

static void review_stream(int fd, struct host_route route)
{
    int cause = drop_cause(route), before = raw_socket_option(fd, IPPROTO_IP, IP_MINTTL);
    bool is_connected = place_at(fd, SYS_getpeername).alias != ALIAS_NONE;
    if (cause && is_connected) /* an established connection outlasts a neighbour's failure */
        cause = NO_ANSWER;
    /* A socket that has failed keeps its cause for dead_path_error(). */
    if (cause == before || (!cause && before < NO_NEIGHBOUR) || has_error(fd))
        return;
    int timeout_ms = raw_socket_option(fd, IPPROTO_TCP, TCP_USER_TIMEOUT);
    if (!timeout_ms || timeout_ms == NEIGHBOUR_FAILS_MS)
        set_option(fd, IPPROTO_TCP, TCP_USER_TIMEOUT,
                   cause == NO_NEIGHBOUR ? NEIGHBOUR_FAILS_MS : 0);
    set_option(fd, IPPROTO_IP, IP_MINTTL, cause);
}

static void review_once(int fd)
{
    struct place own = place_at(fd, SYS_getsockname);
    if (own.alias == ALIAS_NONE)
        return;
    struct alias_note note = alias_read_note(own);
    if (own.datagram) {
        review_datagram(fd, own, &note);
        return;
    }
    struct place peer = place_at(fd, SYS_getpeername);
    if (!note.is_active && peer.alias != ALIAS_NONE)
        note = alias_read_note(peer); /* it was accepted, and the peer chose the route */
    review_stream(fd, alias_noted_route(&note));
}

/* Repeat if the faults changed meanwhile, or this thread might undo another's newer review. */
static void review(int fd)
{
    uint32_t seen;
    do {
        seen = model_changes();
        review_once(fd);
    } while (seen != model_changes());
}

/* A forked child must close the duplicate descriptor, or it would keep a listener's port bound. */
static pthread_mutex_t copy_lock = PTHREAD_MUTEX_INITIALIZER;
static int copy = -1;

static void lock_copy(void)
{
    pthread_mutex_lock(&copy_lock);
}

static void unlock_copy(void)
{
    pthread_mutex_unlock(&copy_lock);
}

static void close_copy_and_unlock(void)
{
    if (copy >= 0)
        raw_close(copy);
    copy = -1;
    unlock_copy();
}

static void watch_forks(void)
{
    pthread_atfork(lock_copy, unlock_copy, close_copy_and_unlock);
}

/* Work on a duplicate, in case the program closes the descriptor and opens another. */
static void review_descriptor(int fd)
{
    if (place_at(fd, SYS_getsockname).alias == ALIAS_NONE)
        return;
    lock_copy();
    copy = syscall(SYS_fcntl, fd, F_DUPFD_CLOEXEC, 0);
    unlock_copy();
    if (copy >= 0)
        review(copy);
    lock_copy();
    close_copy_and_unlock();
}

static void review_all(void)
{
    _Alignas(struct dirent64) char entries[4096];
    int folder = raw_open("/proc/self/fd", O_RDONLY | O_DIRECTORY);
    if (folder < 0)
        return;
    for (long size; (size = syscall(SYS_getdents64, folder, entries, sizeof entries)) > 0;)
        for (long at = 0; at < size;) {
            const struct dirent64 *entry = (void *)(entries + at);
            if (entry->d_name[0] != '.')
                review_descriptor(strtol(entry->d_name, NULL, 10));
            at += entry->d_reclen;
        }
    raw_close(folder);
}

void dead_path_watch(int fd)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    int saved = errno;
    if (model_is_strict() && place_at(fd, SYS_getsockname).alias != ALIAS_NONE) {
        pthread_once(&once, watch_forks);
        model_watch(review_all);
        model_join();
        review(fd);
    }
    errno = saved;
}

int dead_path_error(int fd, int error)
{
    int saved = errno;
    if (error == ETIMEDOUT && model_is_strict() &&
        raw_socket_option(fd, IPPROTO_IP, IP_MINTTL) == NO_NEIGHBOUR)
        error = EHOSTUNREACH;
    errno = saved;
    return error;
}
