#include "memory/watch.h"

#include "base/list.h"
#include "memory/access_wait.h"
#include "memory/windows.h"

#include <errno.h>
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    GRANULE_BYTES = 64 << 10,
    BUCKETS = 16 << 10
};

_Atomic uint64_t watch_latest;

static struct lock lock;
static struct interval *watches;
static uint64_t serials;
static _Atomic pid_t owner;

/* How many regions touch each granule of addresses, modulo BUCKETS. Reading takes no lock. */
static _Atomic uint32_t buckets[BUCKETS];

/* A change, as it is applied to each region that it touches. */
struct report {
    void (*apply)(struct report *report, struct watch *watch, struct hole part);
    uint64_t latest;
    struct hole hole;
    int protection;
    bool replaces;
    const struct stat *file;
    uint64_t file_offset;
    bool made_holes;
};

/*
 * A signal handler may change a mapping, or stop this thread until another has, as a garbage
 * collector does. So block signals under the lock, except faults, which are fatal when blocked.
 */
static void lock_without_signals(sigset_t *previous)
{
    static const int faults[] = {SIGSEGV, SIGBUS, SIGTRAP, SIGSYS};
    sigset_t blocked;
    sigfillset(&blocked);
    for (size_t i = 0; i < COUNT_OF(faults); i++)
        sigdelset(&blocked, faults[i]);
    pthread_sigmask(SIG_BLOCK, &blocked, previous);
    lock_take(&lock);
}

static void unlock(const sigset_t *previous)
{
    lock_release(&lock);
    pthread_sigmask(SIG_SETMASK, previous, NULL);
}

static uint64_t count_buckets(uint64_t start, uint64_t end)
{
    return min_u64((end - 1) / GRANULE_BYTES - start / GRANULE_BYTES + 1, BUCKETS);
}

static void add_to_buckets(const struct interval *range, int step)
{
    for (uint64_t i = count_buckets(range->start, range->end); i--;) {
        _Atomic uint32_t *bucket = &buckets[(range->start / GRANULE_BYTES + i) % BUCKETS];
        WRITE_ONCE(*bucket, READ_ONCE(*bucket) + step);
    }
}

bool watch_may_concern(struct change change)
{
    if (!change.latest || !change.length)
        return false;
    for (uint64_t i = count_buckets(change.address, change.address + change.length); i--;)
        if (READ_ONCE(buckets[(change.address / GRANULE_BYTES + i) % BUCKETS]))
            return true;
    return false;
}

void watch_start(struct watch *watch)
{
    sigset_t signals;
    lock_without_signals(&signals);
    if (!owner)
        owner = getpid();
    watch->serial = ++serials;
    intervals_add(&watches, &watch->range);
    add_to_buckets(&watch->range, 1);
    watch_latest = serials;
    unlock(&signals);
}

void watch_stop(struct watch *watch)
{
    sigset_t signals;
    if (!watch->serial)
        return; /* The removal of its card has stopped it. */
    lock_without_signals(&signals);
    watch->serial = 0;
    intervals_remove(&watches, &watch->range);
    add_to_buckets(&watch->range, -1);
    if (!watches)
        watch_latest = 0;
    unlock(&signals);
}

static void apply_to(struct interval *range, void *argument)
{
    struct watch *watch = CONTAINER_OF(range, struct watch, range);
    struct report *report = argument;
    struct hole part = report->hole;
    part.start = part.start > range->start ? part.start : range->start;
    part.end = min_u64(part.end, range->end);
    /* Holes are kept by the device's addresses, which differ for a device pointer. */
    part.start += watch->place.address - range->start;
    part.end += watch->place.address - range->start;
    if (watch->serial <= report->latest)
        report->apply(report, watch, part);
}

static void apply_to_all(struct report *report, struct change change)
{
    /* Compare the pid: a child has its parent's regions here until its fork handlers have run. */
    if (!watch_may_concern(change) || owner != getpid())
        return;
    int saved = errno;
    report->latest = change.latest;
    report->hole.start = change.address;
    report->hole.end = round_up(change.address + change.length, getpagesize());
    sigset_t signals;
    lock_without_signals(&signals);
    intervals_find(watches, report->hole.start, report->hole.end, apply_to, report);
    unlock(&signals);
    if (report->made_holes)
        accessors_await_memory();
    errno = saved;
}

static void make_hole(struct report *report, struct watch *watch, struct hole part)
{
    if (part.cause == HOLE_DONTNEED && watch->is_shared)
        return; /* The same pages are faulted in again from the file. */
    bool is_first = !key_record(watch->key)->first_hole;
    if (!holes_add(key_record(watch->key), part))
        return;
    if (is_first)
        bindings_mark_holes(watch->key);
    report->made_holes = true;
}

void watch_lose(struct change change, enum hole_cause cause)
{
    apply_to_all(&(struct report){.apply = make_hole, .hole.cause = cause}, change);
}

static void protect(struct report *report, struct watch *watch, struct hole part)
{
    if (watch->place.address != watch->range.start)
        return; /* The device has its own mapping. */
    part.cause = report->protection & PROT_READ ? HOLE_READ_ONLY : HOLE_NO_ACCESS;
    if ((report->protection & PROT_WRITE) || (part.cause == HOLE_READ_ONLY && !watch->is_writable))
        holes_remove(key_record(watch->key), part.start, part.end, HOLES_PROTECTED);
    else
        make_hole(report, watch, part);
}

void watch_protect(struct change change, int protection)
{
    apply_to_all(&(struct report){.apply = protect, .protection = protection}, change);
}

static bool lies_in(const struct watch *watch, const struct stat *file)
{
    struct file_record *record = &shared->files[watch->place.file];
    return watch->place.file && record->file_system == file->st_dev &&
           record->inode == file->st_ino;
}

static void map_file(struct report *report, struct watch *watch, struct hole part)
{
    if (lies_in(watch, report->file) &&
        watch->place.address - watch->place.file_offset == report->hole.start - report->file_offset)
        holes_remove(key_record(watch->key), part.start, part.end,
                     HOLES_UNMAPPED | HOLES_PROTECTED);
    else if (report->replaces)
        make_hole(report, watch, part);
}

void watch_map_file(struct change change, bool replaces, const struct stat *file, uint64_t offset)
{
    apply_to_all(&(struct report){.apply = map_file,
                                  .hole.cause = HOLE_MMAP,
                                  .replaces = replaces,
                                  .file = file,
                                  .file_offset = offset},
                 change);
}

static void cut_off(struct report *report, struct watch *watch, struct hole part)
{
    uint64_t kept = round_up(report->file->st_size, getpagesize());
    part.start += kept - min_u64(kept, watch->place.file_offset);
    if (lies_in(watch, report->file) && part.start < part.end)
        make_hole(report, watch, part);
}

void watch_truncate(uint64_t latest, const struct stat *file)
{
    apply_to_all(&(struct report){.apply = cut_off, .hole.cause = HOLE_TRUNCATE, .file = file},
                 (struct change){latest, 0, INT64_MAX});
}

void watches_after_fork(void)
{
    watch_latest = 0;
    regions_with_holes = 0;
    lock = (struct lock){0};
    watches = NULL;
    for (size_t i = 0; owner && i < BUCKETS; i++)
        if (READ_ONCE(buckets[i]))
            WRITE_ONCE(buckets[i], 0);
    owner = 0;
}
