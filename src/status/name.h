/*
 * The name of a context's status socket: "verbena-status.PID.DESCRIPTOR.CONTEXT.RANDOM".
 *
 * It is abstract, so it goes with the process, and random, so nobody can take it first. Anyone can
 * bind one like it, so it only says where to look. Its padding makes its line in /proc/net/unix
 * longer than any name, so a name with a newline cannot forge that line.
 */
#pragma once

#include "base/util.h"

#include <sys/socket.h>
#include <sys/un.h>

#define VBI_STATUS_PREFIX "verbena-status."

struct vbi_status_name {
    uint32_t pid; /* in the process's own namespace */
    uint32_t fd, context;
    uint64_t random;
};

static inline socklen_t vbi_status_address(const struct vbi_status_name *name,
                                           struct sockaddr_un *address)
{
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    int len = snprintf(address->sun_path + 1, sizeof address->sun_path - 1,
                       VBI_STATUS_PREFIX "%u.%u.%010u.%032" PRIx64, name->pid, name->fd,
                       name->context, name->random);
    return offsetof(struct sockaddr_un, sun_path) + 1 + len;
}
