#include "transport/region.h"

#include "base/fork.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>

#define HUGE_PAGE_BYTES (2 * VBI_MIB)
#define CONTEXT_MIN_BYTES VBI_MIB
#define CONNECTION_BYTES (16 * VBI_KIB)
#define MEMLOCK_CURE \
    "raise `ulimit -l`, LimitMEMLOCK= for a systemd service, or --ulimit memlock= for Docker"

static atomic_size_t pinned_bytes; /* by every context of the process */

static void forget_pins(void)
{
    pinned_bytes = 0;
}

/* A child inherits no registration, and has the whole limit to itself. */
__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, forget_pins);
}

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

int vbi_region_map(struct vbi_region *region, struct vbi_domain *domain, size_t len,
                   unsigned access, struct vbi_device *device)
{
    *region =
        (struct vbi_region){.domain = domain, .len = len, .access = access, .arena_offset = -1};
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

/* The kernel charges whole pages. */
static size_t charge_of(const struct vbi_region *region)
{
    size_t page = page_bytes();
    return VBI_ROUND_UP((uintptr_t)region->base % page + region->len, page);
}

static struct rlimit memlock_limit(void)
{
    struct rlimit limit = {RLIM_INFINITY, RLIM_INFINITY};
    getrlimit(RLIMIT_MEMLOCK, &limit);
    return limit;
}

size_t vbi_memlock_room(void)
{
    rlim_t limit = memlock_limit().rlim_cur;
    size_t pinned = pinned_bytes;
    if (limit == RLIM_INFINITY)
        return SIZE_MAX;
    return limit > pinned ? limit - pinned : 0;
}

static bool may_be_memlock(int err)
{
    return (err == ENOMEM || err == EPERM) && memlock_limit().rlim_cur != RLIM_INFINITY;
}

static int fail_memlock(const char *attempt)
{
    struct rlimit limit = memlock_limit();
    char hard[32] = "unlimited";
    if (limit.rlim_max != RLIM_INFINITY)
        snprintf(hard, sizeof hard, "%zu KiB", (size_t)limit.rlim_max / VBI_KIB);
    return vbi_fail(VB_ELIMIT, "memlock",
                    "%s: the memlock limit is %zu KiB (hard limit %s), and Verbena has pinned %zu "
                    "KiB; " MEMLOCK_CURE,
                    attempt, (size_t)limit.rlim_cur / VBI_KIB, hard, pinned_bytes / VBI_KIB);
}

int vbi_fail_to_create(int err, const char *what, const struct vbi_device *device)
{
    if (!may_be_memlock(err))
        return vbi_fail_errno(err, "cannot create %s on %s", what, device->name);
    char attempt[320];
    bool seems_roomy = vbi_memlock_room() >= CONTEXT_MIN_BYTES;
    snprintf(attempt, sizeof attempt,
             "%sno locked memory for %s on %s, which pins its queues too (a context wants at least "
             "%zu bytes, and up to %zu more for each connection)",
             seems_roomy ? "the card or the host is out of memory, or else there is " : "", what,
             device->name, CONTEXT_MIN_BYTES, CONNECTION_BYTES);
    return fail_memlock(attempt);
}

static int fail_to_pin(int err, const struct vbi_region *region, const struct vbi_device *device)
{
    char attempt[240];
    bool seems_roomy =
        may_be_memlock(err) && vbi_memlock_room() / 2 >= charge_of(region) + CONTEXT_MIN_BYTES;
    snprintf(attempt, sizeof attempt, "cannot pin %zu bytes (%zu KiB) on %s%s", region->len,
             charge_of(region) / VBI_KIB, device->name,
             seems_roomy
                 ? "; the card or the host is out of memory, unless queues have used the limit"
                 : "");
    if (err == EFAULT)
        return vbi_fail(VB_EINVAL, "argument", "%s: the memory at %p must be mapped and writable",
                        attempt, (void *)region->base);
    return may_be_memlock(err) ? fail_memlock(attempt) : vbi_fail_errno(err, "%s", attempt);
}

/* The handle on a device that has gone, whose links are about to fail. The others go on. */
static char device_has_gone;

int vbi_region_pin(struct vbi_region *region, struct vbi_device *device)
{
    struct vbi_registration *registration = &region->on[device->index];
    if (registration->handle)
        return 0;
    int err = device->transport->register_memory(device, region->base, region->len, region->access,
                                                 registration);
    if (err == ENODEV)
        registration->handle = &device_has_gone;
    else if (err)
        return fail_to_pin(err, region, device);
    else
        pinned_bytes += charge_of(region);
    return 0;
}

int vbi_region_pin_all(struct vbi_region *region)
{
    bool has_device = false;
    for (unsigned i = 0; i < region->domain->device_count; i++) {
        VBI_TRY(vbi_region_pin(region, region->domain->devices[i]));
        has_device |= region->on[i].handle != &device_has_gone;
    }
    if (has_device)
        return 0;
    return vbi_fail(VB_ENODEV, "device-failed",
                    "cannot register memory: %s has failed or was removed; see the kernel's log",
                    region->domain->devices[0]->name);
}

void vbi_region_unpin(struct vbi_region *region)
{
    for (unsigned i = 0; region->domain && i < region->domain->device_count; i++) {
        if (region->on[i].handle && region->on[i].handle != &device_has_gone) {
            region->domain->devices[i]->transport->deregister(&region->on[i]);
            pinned_bytes -= charge_of(region);
        }
        region->on[i].handle = NULL;
    }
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
