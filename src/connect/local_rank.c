#include "connect/local_rank.h"

#include "base/fork.h"
#include "base/util.h"

#include <sys/un.h>

enum {
    LOCAL_RANKS_MAX = 4096
};

int vbi_local_rank_take(const char *host, uint64_t job, struct vbi_locality *locality)
{
    /* Everyone can read the name, so it has too few bits to give the job's key away. */
    unsigned tag = vbi_hash(job, host, strlen(host)) >> 40;
    int fd = VBI_FD_OPEN(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
    for (unsigned rank = 0; fd >= 0 && rank < LOCAL_RANKS_MAX; rank++) {
        struct sockaddr_un name = {.sun_family = AF_UNIX};
        int len = snprintf(name.sun_path + 1, sizeof name.sun_path - 1, "verbena-%u-%06x-%d-%u",
                           geteuid(), tag, locality->numa_node, rank);
        if (bind(fd, (struct sockaddr *)&name, offsetof(struct sockaddr_un, sun_path) + 1 + len) ==
            0) {
            locality->local_rank = rank;
            return fd;
        }
        if (errno != EADDRINUSE)
            break;
    }
    vbi_fd_close(fd);
    return -1;
}
