/*
 * Device memory, for which a memfd stands in. The device maps the file at an address of its own, so
 * it never touches the addresses that the program uses. Peers reach that mapping as they reach
 * ordinary memory, through the kernel, so a missing page cannot kill them.
 */
#ifndef FABRIC_MEMORY_DMABUF_H
#define FABRIC_MEMORY_DMABUF_H

#include "memory/transfer.h"

struct dmabuf;

/* Part of a memfd, and the address by which the program knows its first byte. */
struct dmabuf_range {
    int fd;
    uint64_t offset, length, iova;
};

/*
 * Keep the file's memory until dmabuf_detach(), and find the range in it. Returns 0, or an errno
 * value, explained. Both need the control lock.
 */
int dmabuf_attach(const char *call, const struct dmabuf_range *range, struct dmabuf **dmabuf,
                  struct place *place);
void dmabuf_detach(struct dmabuf *dmabuf);

/* Whether any process has the file at @fd attached. It needs no lock and keeps errno. */
bool dmabuf_is_attached(int fd);

/* Whether @path, as /proc shows it, is that of a memfd. */
static inline bool is_memfd_path(const char *path)
{
    return strncmp(path, "/memfd:", strlen("/memfd:")) == 0;
}

void dmabufs_after_fork(void);

#endif
