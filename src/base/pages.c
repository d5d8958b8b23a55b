#include "base/pages.h"

#include "base/fork.h"

#include <fcntl.h>
#include <stdint.h>
#include <unistd.h>

#define IS_PRESENT (UINT64_C(1) << 63)
#define IS_OF_FILE (UINT64_C(1) << 61)
#define IS_EXCLUSIVE (UINT64_C(1) << 56)

bool vbi_page_is_own(const void *address)
{
    uint64_t entry = 0;
    off_t place = (off_t)((uintptr_t)address / getpagesize() * sizeof entry);
    int fd = VBI_FD_OPEN(open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC));
    bool is_known = fd >= 0 && pread(fd, &entry, sizeof entry, place) == sizeof entry;
    vbi_fd_close(fd);
    return is_known &&
           (entry & (IS_PRESENT | IS_OF_FILE | IS_EXCLUSIVE)) == (IS_PRESENT | IS_EXCLUSIVE);
}
