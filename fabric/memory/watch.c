#include "memory/watch.h"

#include "memory/bindings.h"
#include "memory/visit.h"

#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

_Atomic uint64_t watch_latest;

static struct lock lock;
static struct interval *watches;
static uint64_t serials;
static _Atomic pid_t owner;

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

void watch_start(struct watch *watch)
{
    lock_take(&lock);
    if (!owner)
        owner = getpid();
    watch->serial = ++serials;
    intervals_add(&watches, &watch->range);
    watch_latest = serials;
    lock_release(&lock);
}

void watch_stop(struct watch *watch)
{
    lock_take(&lock);
    intervals_remove(&watches, &watch->range);
    holes_remove(key_record(watch->key), 0, UINT64_MAX, HOLES_ALL);
    if (!watches)
        watch_latest = 0;
    lock_release(&lock);
}

static void apply_to(struct interval *range, void *argument)
{
    struct watch *watch = CONTAINER_OF(range, struct watch, range);
    struct report *report = argument;
    struct hole part = report->hole;
    part.start = part.start > range->start ? part.start : range->start;
    part.end = smaller(part.end, range->end);
    if (watch->serial <= report->latest)
        report->apply(report, watch, part);
}

static void apply_to_all(struct report *report, struct change change)
{
    /* A child has its parent's regions here until the handlers of its fork have run, if any do. */
    if (!change.latest || !change.length || owner != getpid())
        return;
    int saved = errno;
    report->latest = change.latest;
    report->hole.start = change.address;
    report->hole.end = round_up(change.address + change.length, getpagesize());
    lock_take(&lock);
    intervals_find(watches, report->hole.start, report->hole.end, apply_to, report);
    lock_release(&lock);
    if (report->made_holes)
        visitors_await_memory();
    errno = saved;
}

static void make_hole(struct report *report, struct watch *watch, struct hole part)
{
    if (part.cause == HOLE_DONTNEED && watch->is_shared)
        return; /* The same pages come back from the file. */
    if (!holes_add(key_record(watch->key), part))
        return;
    bindings_mark_holes(watch->key);
    report->made_holes = true;
}

void watch_lose(struct change change, enum hole_cause cause)
{
    apply_to_all(&(struct report){.apply = make_hole, .hole.cause = cause}, change);
}

static void protect(struct report *report, struct watch *watch, struct hole part)
{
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
    part.start += kept - smaller(kept, watch->place.file_offset);
    if (lies_in(watch, report->file) && part.start < part.end)
        make_hole(report, watch, part);
}

void watch_truncate(uint64_t latest, const struct stat *file)
{
    apply_to_all(&(struct report){.apply = cut_off, .hole.cause = HOLE_TRUNCATE, .file = file},
                 (struct change){latest, 0, INT64_MAX});
}

void watches_forget(void)
{
    watch_latest = 0;
    regions_with_holes = 0;
    lock = (struct lock){0};
    watches = NULL;
    owner = 0;
}
