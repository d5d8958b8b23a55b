#include "base/privilege.h"

#include "base/fork.h"
#include "base/util.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#define INITIAL_USER_NAMESPACE 0xeffffffdu /* its inode number, which the kernel fixes */

static bool is_in_initial_user_namespace(void)
{
    struct stat space;
    if (stat("/proc/self/ns/user", &space) == 0)
        return space.st_ino == INITIAL_USER_NAMESPACE;
    return errno == ENOENT && access("/proc/self/ns", F_OK) == 0; /* The kernel has no others. */
}

bool vbi_has_ipc_lock(void)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {0};
    return syscall(SYS_capget, &header, sets) == 0 &&
           sets[CAP_TO_INDEX(CAP_IPC_LOCK)].effective & CAP_TO_MASK(CAP_IPC_LOCK) &&
           is_in_initial_user_namespace();
}

static uid_t overflow_uid(void)
{
    char text[16] = "";
    int fd = VBI_FD_OPEN(open("/proc/sys/kernel/overflowuid", O_RDONLY | O_CLOEXEC));
    bool is_read = fd >= 0 && read(fd, text, sizeof text - 1) > 0;
    vbi_fd_close(fd);
    return is_read ? strtoul(text, NULL, 10) : 65534;
}

/* A user namespace shows all users that it does not map as one, but signals still tell them apart.
 */
bool vbi_is_own_user(uid_t uid, pid_t pid)
{
    return uid == geteuid() && (is_in_initial_user_namespace() || uid != overflow_uid() ||
                                (pid > 0 && kill(pid, 0) == 0));
}
