#include "discover/foreign.h"

#include "base/fork.h"
#include "base/util.h"

#include <dirent.h>
#include <fcntl.h>

enum {
    LINE_MAX_BYTES = 48
};

/* sysfs hides the interfaces of other namespaces. A software device has no such folder. */
static bool lacks_interface(int card)
{
    int folder = VBI_FD_OPEN(openat(card, "device/net", O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    if (folder < 0)
        return false;
    struct dirent64 entries[3];
    ssize_t len = getdents64(folder, entries, sizeof entries);
    vbi_fd_close(folder);
    for (ssize_t at = 0; at < len;) {
        const struct dirent64 *entry = (const void *)((const char *)entries + at);
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
            return false;
        at += entry->d_reclen;
    }
    return len >= 0;
}

/* Returns 0 or an errno value. */
static int read_port_file(int card, unsigned number, const char *name, char line[LINE_MAX_BYTES])
{
    char path[32];
    snprintf(path, sizeof path, "ports/%u/%s", number, name);
    int file = VBI_FD_OPEN(openat(card, path, O_RDONLY | O_CLOEXEC));
    if (file < 0)
        return errno;
    ssize_t len = read(file, line, LINE_MAX_BYTES - 1);
    vbi_fd_close(file);
    line[VBI_MAX(len, 0)] = '\0';
    return 0;
}

/* An InfiniBand port needs no interface, but a virtual function that nobody uses has no GUID. */
static bool works_without_interface(int card)
{
    for (unsigned number = 1;; number++) {
        char line[LINE_MAX_BYTES];
        int err = read_port_file(card, number, "link_layer", line);
        if (err)
            return err != ENOENT || number == 1;
        if (strcmp(line, "Ethernet\n") != 0 && (read_port_file(card, number, "gids/0", line) ||
                                                !strstr(line, ":0000:0000:0000:0000\n")))
            return true;
    }
}

bool vbi_card_is_foreign(const struct ibv_device *card, bool only_if_useless)
{
    int folder = VBI_FD_OPEN(open(card->ibdev_path, O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    if (folder < 0)
        return false;
    bool is_foreign =
        !(only_if_useless && works_without_interface(folder)) && lacks_interface(folder);
    vbi_fd_close(folder);
    return is_foreign;
}
