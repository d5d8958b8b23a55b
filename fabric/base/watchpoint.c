#include "base/watchpoint.h"

#include "base/raw.h"
#include "base/thread.h"

#include <errno.h>
#include <gnu/libc-version.h>
#include <link.h>
#include <linux/hw_breakpoint.h>
#include <linux/perf_event.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The registers of a call's first three arguments, in perf's numbering and order. */
#if defined(__x86_64__)
#define ARGUMENT_REGISTERS (1 << 3 | 1 << 4 | 1 << 5)
struct arguments {
    uint64_t length, pointers[2];
};
#else
#define ARGUMENT_REGISTERS (1 << 0 | 1 << 1 | 1 << 2)
struct arguments {
    uint64_t pointers[2], length;
};
#endif

struct watchpoint {
    struct perf_event_mmap_page *ring; /* NULL if this one is free */
    pthread_t thread;
    bool is_paused;
    uintptr_t start, end, touched_by;
};

struct sample {
    struct perf_event_header header;
    uint64_t code, abi;
    struct arguments arguments;
};

static struct watchpoints {
    struct lock lock;
    _Atomic unsigned count;
    struct watchpoint all[MAX_WATCHPOINTS];
} watchpoints;

static _Atomic bool are_refused;
static _Thread_local unsigned pauses;

struct module {
    uintptr_t inside; /* the address to look up */
    uintptr_t base, start, end;
    const char *name;
};

static struct module libc;

static int match_module(struct dl_phdr_info *info, size_t size, void *context)
{
    struct module *module = context;
    (void)size;
    for (int i = 0; i < info->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &info->dlpi_phdr[i];
        uintptr_t start = info->dlpi_addr + segment->p_vaddr;
        if (segment->p_type == PT_LOAD && module->inside - start < segment->p_memsz) {
            *module = (struct module){module->inside, info->dlpi_addr, start,
                                      start + segment->p_memsz, info->dlpi_name};
            return 1;
        }
    }
    return 0;
}

static struct module find_module(uintptr_t address)
{
    struct module module = {.inside = address, .name = "?"};
    dl_iterate_phdr(match_module, &module);
    return module;
}

struct code_text code_format(uintptr_t address)
{
    struct module module = find_module(address);
    struct code_text out;
    snprintf(out.text, sizeof(out.text), "%.100s+%#zx",
             *module.name ? basename(module.name) : program_invocation_short_name,
             (size_t)(address - module.base));
    return out;
}

/*
 * libc's string functions read past their buffers, so count them only if passed this buffer. With
 * a length of 0 they may load under an empty mask, which some processors report too.
 */
static bool is_real_touch(const struct watchpoint *watchpoint, const struct sample *sample)
{
    const struct arguments *arguments = &sample->arguments;
    if (sample->code < libc.start || sample->code >= libc.end)
        return true;
    for (size_t i = 0; arguments->length && i < COUNT_OF(arguments->pointers); i++)
        if (arguments->pointers[i] >= watchpoint->start && arguments->pointers[i] < watchpoint->end)
            return true;
    return false;
}

static void read_samples(struct watchpoint *watchpoint)
{
    struct perf_event_mmap_page *ring = watchpoint->ring;
    const char *data = (const char *)ring + ring->data_offset;
    uint64_t head = __atomic_load_n(&ring->data_head, __ATOMIC_ACQUIRE);
    struct sample sample;
    for (uint64_t at = ring->data_tail;
         at < head && !watchpoint->is_paused && !watchpoint->touched_by; at += sample.header.size) {
        for (size_t i = 0; i < sizeof(sample); i++)
            ((char *)&sample)[i] = data[(at + i) % ring->data_size];
        if (sample.header.type == PERF_RECORD_SAMPLE && is_real_touch(watchpoint, &sample))
            watchpoint->touched_by = sample.code;
    }
    __atomic_store_n(&ring->data_tail, head, __ATOMIC_RELEASE);
}

static size_t ring_bytes(void)
{
    return 2 * (size_t)getpagesize();
}

/* The mapping keeps the event alive, so the descriptor can be closed. All calls are raw (raw.h). */
static struct perf_event_mmap_page *open_ring(uintptr_t address, uintptr_t end)
{
    unsigned length = HW_BREAKPOINT_LEN_8;
    while (address % length || address + length > end)
        length /= 2;
    struct perf_event_attr attr = {
        .type = PERF_TYPE_BREAKPOINT,
        .size = sizeof(attr),
        .bp_type = HW_BREAKPOINT_RW,
        .bp_addr = address,
        .bp_len = length,
        .sample_period = 1,
        .sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_REGS_USER,
        .sample_regs_user = ARGUMENT_REGISTERS,
        .exclude_kernel = 1,
        .exclude_hv = 1,
    };
    int fd = syscall(SYS_perf_event_open, &attr, 0, -1, -1, PERF_FLAG_FD_CLOEXEC);
    if (fd < 0) {
        if (errno != ENOSPC && errno != EMFILE && errno != EINVAL)
            are_refused = true;
        return NULL;
    }
    void *ring =
        (void *)syscall(SYS_mmap, NULL, ring_bytes(), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0L);
    raw_close(fd);
    return ring == MAP_FAILED ? NULL : ring;
}

struct watchpoint *watchpoint_set(uintptr_t start, uintptr_t end)
{
    int saved = errno;
    struct watchpoint *free_one = NULL;
    lock_take(&watchpoints.lock);
    if (!libc.end)
        libc = find_module((uintptr_t)gnu_get_libc_version);
    for (size_t i = 0; i < MAX_WATCHPOINTS && !are_refused; i++)
        if (!watchpoints.all[i].ring)
            free_one = &watchpoints.all[i];
    if (free_one) {
        *free_one =
            (struct watchpoint){open_ring(start, end), pthread_self(), false, start, end, 0};
        free_one = free_one->ring ? free_one : NULL;
        watchpoints.count += free_one != NULL;
    }
    lock_release(&watchpoints.lock);
    errno = saved;
    return free_one;
}

uintptr_t watchpoint_take(struct watchpoint *watchpoint)
{
    lock_take(&watchpoints.lock);
    read_samples(watchpoint);
    uintptr_t touched_by = watchpoint->touched_by;
    watchpoint->touched_by = 0;
    lock_release(&watchpoints.lock);
    return touched_by;
}

void watchpoint_clear(struct watchpoint *watchpoint)
{
    lock_take(&watchpoints.lock);
    syscall(SYS_munmap, watchpoint->ring, ring_bytes());
    watchpoint->ring = NULL;
    watchpoints.count--;
    lock_release(&watchpoints.lock);
}

static void set_paused(bool is_paused)
{
    if (LIKELY(!watchpoints.count))
        return;
    lock_take(&watchpoints.lock);
    for (size_t i = 0; i < MAX_WATCHPOINTS; i++) {
        struct watchpoint *watchpoint = &watchpoints.all[i];
        if (!watchpoint->ring || !pthread_equal(watchpoint->thread, pthread_self()))
            continue;
        watchpoint->is_paused = !is_paused; /* even if it was set during the pause */
        read_samples(watchpoint);
        watchpoint->is_paused = is_paused;
    }
    lock_release(&watchpoints.lock);
}

void watchpoints_pause(void)
{
    if (!pauses++)
        set_paused(true);
}

void watchpoints_resume(void)
{
    if (!--pauses)
        set_paused(false);
}

/* The child inherits neither the perf events nor their mappings. */
void watchpoints_after_fork(void)
{
    watchpoints = (struct watchpoints){0};
}
