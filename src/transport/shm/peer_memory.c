#include "transport/shm/peer_memory.h"

#include "base/fork.h"
#include "base/log.h"
#include "transport/shm/file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/uio.h>

/* A process may have 65,530 mappings by default. */
enum {
    LINK_MAPPINGS_MAX = 1024,
    PROCESS_MAPPINGS_MAX = 16384,
    UNPRUNED_BYTES = 16 << 20,
};

static atomic_uint mapping_count;

struct mapping {
    uint8_t *bytes;
    uint64_t len;
};

void vbi_shm_describe_memory(const struct vbi_shm_link *link, struct vbi_wire *out)
{
    int arena_fd = link->iface->domain->arena_fd;
    struct stat arena = {0};
    if (arena_fd >= 0)
        fstat(arena_fd, &arena);
    link->own->nonce = vbi_random();
    vbi_put_number(out, (uintptr_t)&link->own->nonce, 8);
    vbi_put_number(out, (uint32_t)arena_fd, 4);
    vbi_put_number(out, arena.st_ino, 8);
}

static int read_process(pid_t pid, void *to, uint64_t address, size_t len)
{
    ssize_t got = process_vm_readv(pid, &(struct iovec){to, len}, 1,
                                   &(struct iovec){(void *)(uintptr_t)address, len}, 1, 0);
    return got == (ssize_t)len ? 0 : got < 0 ? errno : EFAULT;
}

void vbi_shm_learn_memory(struct vbi_shm_link *link, struct vbi_wire *in)
{
    struct vbi_shm_peer_memory *memory = &link->memory;
    uint64_t nonce = 0, address = vbi_get_number(in, 8);
    VBI_GET(in, memory->arena_fd);
    VBI_GET(in, memory->arena_inode);
    memory->may_map = memory->pid && memory->arena_inode;
    memory->read_error =
        memory->pid ? read_process(memory->pid, &nonce, address, sizeof nonce) : ESRCH;
    if (!memory->read_error && nonce != link->peer->nonce)
        memory->read_error = ESRCH;
}

bool vbi_shm_read_peer(struct vbi_shm_link *link, void *to, uint64_t address, size_t len)
{
    struct vbi_shm_peer_memory *memory = &link->memory;
    int err = memory->read_error ? memory->read_error : read_process(memory->pid, to, address, len);
    if (err == EPERM) /* A process can forbid it at any time. */
        memory->read_error = err;
    /* If the peer has died, its pid may be another's by now. */
    return !err && !vbi_shm_peer_has_died(link);
}

static void unmap(struct vbi_shm_peer_memory *memory, struct mapping *mapping)
{
    vbi_shm_file_unmap(mapping->bytes, mapping->len);
    memory->mapped_bytes -= mapping->len;
    mapping_count--;
    free(mapping);
}

/* A freed region is a hole in the arena, but would keep its addresses and page tables here. */
static void unmap_freed(struct vbi_shm_peer_memory *memory, int fd)
{
    for (size_t i = 0; i < memory->mappings.capacity;) {
        struct vbi_map_slot slot = memory->mappings.slots[i];
        struct mapping *mapping = slot.value;
        uint64_t offset = slot.key - 1;
        if (slot.key && (uint64_t)lseek(fd, (off_t)offset, SEEK_DATA) - offset >= mapping->len)
            unmap(memory, vbi_map_remove(&memory->mappings, slot.key)); /* Another may move here. */
        else
            i++;
    }
    memory->pruned_bytes = memory->mapped_bytes;
}

/* The inode shows that this /proc is of our PID namespace, and that the file is the one meant. */
static uint8_t *map_arena(struct vbi_shm_link *link, const struct vbi_shm_extent *extent)
{
    struct vbi_shm_peer_memory *memory = &link->memory;
    char path[64];
    struct stat status;
    snprintf(path, sizeof path, "/proc/%d/fd/%" PRIu32, memory->pid, memory->arena_fd);
    memory->may_map =
        !stat(path, &status) && S_ISREG(status.st_mode) && status.st_ino == memory->arena_inode;
    if (!memory->may_map) {
        vbi_log("a peer's regions are not mapped, since %s cannot be reached", path);
        return NULL;
    }
    int fd = VBI_FD_OPEN(open(path, O_RDWR | O_CLOEXEC | O_NOCTTY | O_NONBLOCK));
    if (fd >= 0 && memory->mapped_bytes > 2 * memory->pruned_bytes + UNPRUNED_BYTES)
        unmap_freed(memory, fd);
    uint8_t *bytes = fd < 0 ? NULL : vbi_shm_file_map(fd, extent->offset, extent->len);
    vbi_fd_close(fd);
    return bytes;
}

static struct mapping *add_mapping(struct vbi_shm_link *link, const struct vbi_shm_extent *extent)
{
    struct vbi_map *mappings = &link->memory.mappings;
    if (mappings->count >= LINK_MAPPINGS_MAX || mapping_count >= PROCESS_MAPPINGS_MAX)
        vbi_shm_unmap_all(link);
    struct mapping *mapping = mapping_count < PROCESS_MAPPINGS_MAX ? malloc(sizeof *mapping) : NULL;
    if (!mapping)
        return NULL;
    *mapping = (struct mapping){map_arena(link, extent), extent->len};
    if (mapping->bytes && vbi_map_put(mappings, extent->offset + 1, mapping) == 0) {
        mapping_count++;
        link->memory.mapped_bytes += mapping->len;
        return mapping;
    }
    vbi_shm_file_unmap(mapping->bytes, mapping->len);
    free(mapping);
    return NULL;
}

/* No place in an arena is used twice, so a mapping never comes to show another region. */
uint8_t *vbi_shm_map(struct vbi_shm_link *link, const struct vbi_shm_extent *extent,
                     uint64_t address, uint64_t len)
{
    if (!extent->len || extent->offset > INT64_MAX)
        return NULL;
    struct mapping *mapping = vbi_map_get(&link->memory.mappings, extent->offset + 1);
    if (VBI_UNLIKELY(!mapping) && link->memory.may_map)
        mapping = add_mapping(link, extent);
    uint64_t offset = address - extent->address;
    return mapping && len <= mapping->len && offset <= mapping->len - len ? mapping->bytes + offset
                                                                          : NULL;
}

void vbi_shm_unmap_all(struct vbi_shm_link *link)
{
    struct vbi_shm_peer_memory *memory = &link->memory;
    for (size_t i = 0; i < memory->mappings.capacity; i++)
        if (memory->mappings.slots[i].key)
            unmap(memory, memory->mappings.slots[i].value);
    vbi_map_free(&memory->mappings);
    memory->pruned_bytes = 0;
}
