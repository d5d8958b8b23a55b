#include "transport/region.h"

#include "base/fork.h"
#include "base/log.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>

#define HUGE_PAGE_BYTES (2 * VBI_MIB)

/* These stand in for a handle: on a device that has gone, where the parts have them, on the host.
 */
static char device_has_gone, is_in_parts, needs_none;

static size_t page_bytes(void)
{
    return (size_t)sysconf(_SC_PAGESIZE);
}

/* A child would share the pages, and each process could change the other's data. */
static void *map_shared(int fd, off_t offset, size_t len)
{
    int flags = fd < 0 ? MAP_SHARED | MAP_ANONYMOUS : MAP_SHARED;
    vbi_fork_hold();
    void *base = mmap(NULL, len, PROT_READ | PROT_WRITE, flags, fd, offset);
    if (base != MAP_FAILED && madvise(base, len, MADV_DONTFORK)) {
        munmap(base, len);
        base = MAP_FAILED;
    }
    vbi_fork_release();
    return base == MAP_FAILED ? NULL : base;
}

static void *map_huge(size_t len)
{
    int fd = len % HUGE_PAGE_BYTES
                 ? -1
                 : VBI_FD_OPEN(memfd_create("verbena-huge", MFD_CLOEXEC | MFD_HUGETLB));
    if (fd < 0)
        return NULL;
    void *base = ftruncate(fd, (off_t)len) ? NULL : map_shared(fd, 0, len);
    vbi_fd_close(fd);
    return base;
}

/* One sparse file serves all regions, so that they cost no descriptor each. */
static void *map_arena(struct vbi_domain *domain, size_t len, off_t *offset)
{
    struct rlimit file_limit = {0};
    getrlimit(RLIMIT_FSIZE, &file_limit); /* Growing past it would raise SIGXFSZ. */
    void *base = NULL;
    pthread_mutex_lock(&domain->lock);
    off_t end = domain->arena_end + (off_t)len;
    if (domain->arena_fd >= 0 && (rlim_t)end <= file_limit.rlim_cur &&
        !ftruncate(domain->arena_fd, end))
        base = map_shared(domain->arena_fd, domain->arena_end, len);
    if (base) {
        *offset = domain->arena_end;
        domain->arena_end = end;
    }
    pthread_mutex_unlock(&domain->lock);
    return base;
}

int vbi_region_map_buffers(struct vbi_region *region, struct vbi_domain *domain, size_t len,
                           size_t buffer_max, unsigned access, struct vbi_device *device)
{
    *region = (struct vbi_region){.domain = domain,
                                  .len = len,
                                  .access = access,
                                  .arena_offset = -1,
                                  .buffer_max = buffer_max};
    size_t mapped_len = VBI_ROUND_UP(len, page_bytes());
    void *base = map_huge(mapped_len);
    if (!base)
        base = map_arena(domain, mapped_len, &region->arena_offset);
    if (!base)
        base = map_shared(-1, 0, mapped_len);
    if (!base)
        return vbi_fail_errno(errno, "cannot allocate %zu KiB", mapped_len / VBI_KIB);
    if (mapped_len >= HUGE_PAGE_BYTES)
        madvise(base, mapped_len, MADV_HUGEPAGE);
    region->base = base;
    region->mapped_len = mapped_len;
    int rc = device ? vbi_region_pin(region, device) : 0;
    if (rc < 0)
        vbi_region_free(region);
    return rc;
}

int vbi_region_map(struct vbi_region *region, struct vbi_domain *domain, size_t len,
                   unsigned access, struct vbi_device *device)
{
    return vbi_region_map_buffers(region, domain, len, 0, access, device);
}

/* The kernel charges whole pages, and only those of the host. */
size_t vbi_region_charge(const struct vbi_region *region)
{
    size_t page = page_bytes();
    if (region->device_memory)
        return 0;
    return VBI_ROUND_UP((uintptr_t)region->base % page + region->len, page);
}

/* Parts that do not overlap start at round addresses, so that none splits a page or a word. */
static int split(struct vbi_region *region)
{
    uint64_t most = region->domain->max_region_bytes;
    if (region->buffer_max >= most)
        return vbi_fail(VB_ELIMIT, "queues",
                        "a card registers at most %" PRIu64
                        " bytes at once, too few for buffers of "
                        "%zu; use smaller ones (VERBENA_QUEUES)",
                        most, region->buffer_max);
    uintptr_t base = (uintptr_t)region->base;
    size_t step =
        region->buffer_max ? most - region->buffer_max : (size_t)1 << (63 - __builtin_clzll(most));
    size_t skipped = region->buffer_max ? 0 : base % step;
    size_t count = (skipped + region->len - 1) / step + 1;
    struct vbi_parts *parts = calloc(1, sizeof *parts + count * sizeof parts->at[0]);
    if (!parts)
        return vbi_no_memory();
    *parts = (struct vbi_parts){base - skipped, step, count};
    for (size_t i = 0; i < count; i++) {
        size_t start = i ? i * step - skipped : 0;
        size_t end = VBI_MIN((i + 1) * step - skipped + region->buffer_max, region->len);
        parts->at[i].base = region->base + start;
        parts->at[i].len = end - start;
        parts->at[i].device_memory = region->device_memory;
    }
    region->parts = parts;
    return 0;
}

/*
 * A completion shows all earlier writes even under relaxed ordering. So it is safe wherever the
 * card's writes are only ever looked at after one, as in the library's own buffers.
 */
static unsigned access_with_ordering(const struct vbi_region *region)
{
    bool is_open = region->access & (VBI_ACCESS_READ | VBI_ACCESS_WRITE | VBI_ACCESS_ATOMIC);
    if (region->domain->strict_ordering)
        return region->access & ~VBI_ACCESS_RELAXED;
    return region->access | (is_open ? 0 : VBI_ACCESS_RELAXED);
}

/* These two act on a whole region or on a part. The first returns 0 or an errno value. */
static int register_range(struct vbi_region *range, struct vbi_device *device, unsigned access)
{
    struct vbi_registration *registration = &range->on[device->index];
    if (range->device_memory)
        return vbi_device_memory_register(range->device_memory, device, range->base, range->len,
                                          access, registration);
    int err =
        device->transport->register_memory(device, range->base, range->len, access, registration);
    if (!err)
        vbi_memlock_charge(vbi_region_charge(range));
    return err;
}

static void deregister_range(struct vbi_region *range, const struct vbi_device *device)
{
    struct vbi_registration *registration = &range->on[device->index];
    if (registration->handle && registration->handle != &device_has_gone &&
        registration->handle != &is_in_parts) {
        device->transport->deregister(registration);
        vbi_memlock_refund(vbi_region_charge(range));
    }
    registration->handle = NULL;
}

static int fail_to_pin(int err, const struct vbi_region *region, const struct vbi_device *device)
{
    if (region->device_memory)
        return vbi_device_memory_fail(region->device_memory, device, region->len, err);
    if (err != EFAULT)
        return vbi_fail_to_pin(err, region->len, vbi_region_charge(region), device);
    return vbi_fail(VB_EINVAL, "argument",
                    "cannot pin %zu bytes on %s: the memory at %p must be mapped and %s",
                    region->len, device->name, (void *)region->base,
                    region->access & VBI_ACCESS_READ_ONLY
                        ? "readable"
                        : "writable. Read-only memory, and on newer kernels a shared mapping of a "
                          "file, can be registered only without VB_MEM_PUT and VB_MEM_ATOMIC");
}

int vbi_region_check_mapping(const struct vbi_region *region)
{
    int advice = region->access & VBI_ACCESS_READ_ONLY ? MADV_POPULATE_READ : MADV_POPULATE_WRITE;
    void *page = region->base - (uintptr_t)region->base % page_bytes();
    /* Before Linux 5.14 the advice itself is refused, and only holes can be found. */
    if (region->mapped_len ||
        !madvise(page, vbi_region_charge(region), madvise(page, 0, advice) ? MADV_NORMAL : advice))
        return 0;
    return fail_to_pin(EFAULT, region, &region->domain->host);
}

int vbi_region_pin(struct vbi_region *region, struct vbi_device *device)
{
    struct vbi_registration *registration = &region->on[device->index];
    if (vbi_device_is_host(device))
        registration->handle = &needs_none;
    if (registration->handle)
        return 0;
    if (!region->parts && !vbi_domain_can_register_whole(region->domain, region->len))
        VBI_TRY(split(region));
    struct vbi_parts *parts = region->parts;
    unsigned access = access_with_ordering(region);
    int err = parts ? 0 : register_range(region, device, access);
    for (size_t i = 0; parts && i < parts->count && !err; i++)
        err = register_range(&parts->at[i], device, access);
    if (err)
        vbi_region_unpin_from(region, device);
    if (err && err != ENODEV)
        return fail_to_pin(err, region, device);
    if (err || parts)
        registration->handle = err ? &device_has_gone : &is_in_parts;
    return 0;
}

bool vbi_region_has_lost(const struct vbi_region *region, const struct vbi_device *device)
{
    return region->on[device->index].handle == &device_has_gone;
}

void vbi_region_unpin_from(struct vbi_region *region, const struct vbi_device *device)
{
    for (size_t i = 0; region->parts && i < region->parts->count; i++)
        deregister_range(&region->parts->at[i], device);
    deregister_range(region, device);
}

void vbi_region_unpin(struct vbi_region *region)
{
    for (unsigned i = 0; region->domain && i < region->domain->device_count; i++)
        vbi_region_unpin_from(region, region->domain->devices[i]);
    free(region->parts);
    region->parts = NULL;
}

void vbi_region_free(struct vbi_region *region)
{
    vbi_region_unpin(region);
    if (region->mapped_len)
        munmap(region->base, region->mapped_len);
    if (region->mapped_len && region->arena_offset >= 0)
        fallocate(region->domain->arena_fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
                  region->arena_offset, (off_t)region->mapped_len);
    *region = (struct vbi_region){0};
}

/* The kernel allocates the pages that it pins, so a process tries only once. */
void vbi_domain_try_memlock(struct vbi_domain *domain)
{
    static atomic_bool has_tried;
    size_t len = vbi_memlock_trial_bytes();
    if (!len || atomic_exchange(&has_tried, true))
        return;
    void *base = mmap(NULL, len, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (base == MAP_FAILED)
        return;
    struct vbi_region trial = {
        .domain = domain, .base = base, .len = len, .access = VBI_ACCESS_READ_ONLY};
    for (unsigned i = 0; i < domain->device_count; i++) {
        struct vbi_device *device = domain->devices[i];
        if (!device->is_standby && vbi_region_pin(&trial, device) < 0) {
            vbi_log("CAP_IPC_LOCK does not lift the memlock limit on %s", device->name);
            vbi_memlock_trial_failed();
            break;
        }
        vbi_region_unpin(&trial);
    }
    vbi_region_unpin(&trial);
    munmap(base, len);
}
