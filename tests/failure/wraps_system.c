/* Memory, descriptors and threads. */
#include "wraps.h"

#include <dirent.h>
#include <fcntl.h>
#include <ifaddrs.h>
#include <netdb.h>
#include <pthread.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>

// clang-format off
MAKES(malloc, void *, NULL, ENOMEM, (size_t len), (len))
MAKES(calloc, void *, NULL, ENOMEM, (size_t count, size_t len), (count, len))
MAKES(aligned_alloc, void *, NULL, ENOMEM, (size_t unit, size_t len), (unit, len))
MAKES(strdup, char *, NULL, ENOMEM, (const char *text), (text))
FREES(free, void *)
MAKES(mmap, void *, MAP_FAILED, ENOMEM, (void *at, size_t len, int access, int flags, int fd, off_t offset),
      (at, len, access, flags, fd, offset))
MAY_FAIL(ftruncate, -1, ENOSPC, (int fd, off_t len), (fd, len))

MAKES(open, int, -1, EMFILE, (const char *path, int flags, mode_t mode), (path, flags, mode))
MAKES(openat, int, -1, EMFILE, (int at, const char *path, int flags, mode_t mode),
      (at, path, flags, mode))
MAKES(opendir, DIR *, NULL, EMFILE, (const char *path), (path))
DESTROYS(closedir, DIR *)
MAKES(memfd_create, int, -1, EMFILE, (const char *name, unsigned flags), (name, flags))
MAKES(eventfd, int, -1, EMFILE, (unsigned value, int flags), (value, flags))
MAKES(timerfd_create, int, -1, EMFILE, (int clock, int flags), (clock, flags))
MAKES(epoll_create1, int, -1, EMFILE, (int flags), (flags))
MAKES(socket, int, -1, EMFILE, (int family, int type, int protocol), (family, type, protocol))
MAKES(accept4, int, -1, EMFILE, (int fd, void *address, socklen_t *len, int flags),
      (fd, address, len, flags))
DESTROYS(close, int)
MAY_FAIL(bind, -1, ENOMEM, (int fd, const void *address, socklen_t len), (fd, address, len))
MAY_FAIL(listen, -1, ENOMEM, (int fd, int backlog), (fd, backlog))
MAY_FAIL(connect, -1, EADDRNOTAVAIL, (int fd, const void *address, socklen_t len),
         (fd, address, len))
FREES(freeifaddrs, struct ifaddrs *)
FREES(freeaddrinfo, struct addrinfo *)
// clang-format on

WRAP(realloc, void *, (void *old, size_t len))
{
    if (should_fail("realloc", ENOMEM))
        return NULL;
    leaks_untrack((uintptr_t)old);
    void *grown = __real_realloc(old, len);
    leaks_track("realloc", (uintptr_t)grown);
    return grown;
}

WRAP(munmap, int, (void *base, size_t len))
{
    leaks_untrack((uintptr_t)base);
    return __real_munmap(base, len);
}

WRAP(epoll_ctl, int, (int epoll, int what, int fd, struct epoll_event *event))
{
    if (what == EPOLL_CTL_ADD && should_fail("epoll_ctl", ENOSPC))
        return -1;
    return __real_epoll_ctl(epoll, what, fd, event);
}

WRAP(fcntl, int, (int fd, int what, long argument))
{
    if (what != F_DUPFD_CLOEXEC)
        return __real_fcntl(fd, what, argument);
    int copy = should_fail("fcntl", EMFILE) ? -1 : __real_fcntl(fd, what, argument);
    if (copy >= 0)
        leaks_track("fcntl", copy);
    return copy;
}

/* Descriptors that a peer sends are the library's to close. */
WRAP(recvmsg, ssize_t, (int fd, struct msghdr *message, int flags))
{
    ssize_t len = __real_recvmsg(fd, message, flags);
    const struct cmsghdr *header = len < 0 ? NULL : CMSG_FIRSTHDR(message);
    if (!header || header->cmsg_type != SCM_RIGHTS)
        return len;
    for (size_t at = 0; CMSG_LEN(at) < header->cmsg_len; at += sizeof fd) {
        memcpy(&fd, CMSG_DATA(header) + at, sizeof fd);
        leaks_track("recvmsg", fd);
    }
    return len;
}

WRAP(getifaddrs, int, (struct ifaddrs * *list))
{
    int rc = should_fail("getifaddrs", ENOMEM) ? -1 : __real_getifaddrs(list);
    if (rc == 0 && *list)
        leaks_track("getifaddrs", (uintptr_t)*list);
    return rc;
}

WRAP(getaddrinfo, int,
     (const char *host, const char *port, const struct addrinfo *hints, struct addrinfo **list))
{
    int rc = should_fail("getaddrinfo", ENOMEM) ? EAI_MEMORY
                                                : __real_getaddrinfo(host, port, hints, list);
    if (rc == 0)
        leaks_track("getaddrinfo", (uintptr_t)*list);
    return rc;
}

WRAP(pthread_create, int,
     (pthread_t * thread, const pthread_attr_t *attr, void *(*run)(void *), void *argument))
{
    int err = should_fail("pthread_create", EAGAIN)
                  ? EAGAIN
                  : __real_pthread_create(thread, attr, run, argument);
    if (!err)
        leaks_track("pthread_create", *thread);
    return err;
}

WRAP(pthread_join, int, (pthread_t thread, void **result))
{
    leaks_untrack(thread);
    return __real_pthread_join(thread, result);
}

DESTROYS(pthread_detach, pthread_t)
