/*
 * Detecting the pages that glibc's allocator returns to the kernel. It uses internal calls that
 * cannot be replaced, so these wrappers read its bookkeeping to see what a call has unmapped:
 *
 *     a block with a mapping of its own   the two words before the block
 *     the main heap                       the program break
 *     a thread's heap                     the size in that heap's header
 *
 * A freed block whose pages stay is not reported: its region is still valid, and registration
 * caches rely on that. Other allocators call munmap() and madvise(), which mapping.c sees.
 */
#include "memory/watch.h"
#include "model/fabric.h"

#include <gnu/libc-version.h>
#include <link.h>
#include <malloc.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

/* The symbol version of malloc(), free() and realloc(). */
#if defined(__aarch64__)
#define MALLOC_VERSION "GLIBC_2.17"
#else
#define MALLOC_VERSION "GLIBC_2.2.5"
#endif

enum {
    BLOCK_IS_MAPPED = 2,
    BLOCK_IS_IN_THREAD_HEAP = 4,
    BLOCK_FLAGS = 7,
    THREAD_HEAP_BYTES = 64 << 20, /* and their alignment */
    LARGE_BLOCK_BYTES = 64 << 10
};

struct block_header {
    size_t offset; /* from the start of its own mapping */
    size_t size_and_flags;
};

struct heap_header {
    void *arena;
    struct heap_header *previous;
    size_t size;
};

/* The state, before a call, of whatever the call might shrink. */
struct snapshot {
    uint64_t latest, program_break;
    struct change mapping;
    struct heap_header *heap;
    size_t heap_size;
    bool heap_may_go;
};

extern void *__curbrk;

static void (*_Atomic next_free)(void *block);
static void *(*_Atomic next_realloc)(void *block, size_t size);
static int (*_Atomic next_trim)(size_t pad);
static _Atomic bool is_glibc;

static struct change own_mapping(uint64_t latest, const struct block_header *header)
{
    size_t size = header->size_and_flags & ~(size_t)BLOCK_FLAGS;
    return (struct change){latest, (uintptr_t)header - header->offset, header->offset + size};
}

static const struct block_header *header_of(const void *block)
{
    return (const struct block_header *)((uintptr_t)block - sizeof(struct block_header));
}

static inline struct snapshot look_before(const void *block)
{
    struct snapshot before = {.latest = watch_latest};
    before.program_break = (uintptr_t)__curbrk;
    size_t word = block ? header_of(block)->size_and_flags : 0;
    if (word & BLOCK_IS_MAPPED) {
        before.mapping = own_mapping(before.latest, header_of(block));
    } else if (word & BLOCK_IS_IN_THREAD_HEAP) {
        struct heap_header *heap = (void *)((uintptr_t)block & -(uintptr_t)THREAD_HEAP_BYTES);
        /* An arena's later heaps may be unmapped, so reading one again takes a system call. */
        before.heap_may_go = heap->previous;
        before.heap = !before.heap_may_go || word >= LARGE_BLOCK_BYTES ? heap : NULL;
        before.heap_size = heap->size;
    }
    return before;
}

static COLD size_t size_if_still_there(const struct snapshot *before)
{
    int saved = errno;
    size_t size = before->heap_size;
    struct iovec to = {&size, sizeof(size)}, from = {&before->heap->size, sizeof(size)};
    if (syscall(SYS_process_vm_readv, gettid(), &to, 1UL, &from, 1UL, 0UL) < 0 && errno == EFAULT)
        size = 0;
    errno = saved;
    return size;
}

static COLD void report_trim(uint64_t latest, uint64_t new_end, uint64_t old_end)
{
    uint64_t start = round_up(new_end, getpagesize());
    if (start < old_end)
        watch_lose((struct change){latest, start, old_end - start}, HOLE_TRIM);
}

static inline void look_after(const struct snapshot *before)
{
    uint64_t program_break = (uintptr_t)__curbrk, heap = (uintptr_t)before->heap;
    if (UNLIKELY(program_break < before->program_break))
        report_trim(before->latest, program_break, before->program_break);
    if (!heap)
        return;
    size_t size = before->heap_may_go ? size_if_still_there(before) : before->heap->size;
    if (UNLIKELY(size < before->heap_size))
        report_trim(before->latest, heap + size, heap + before->heap_size);
}

static bool is_loaded_before(void *function, void *other)
{
    Dl_info info;
    struct link_map *object, *others;
    if (!dladdr1(function, &info, (void **)&object, RTLD_DL_LINKMAP) ||
        !dladdr1(other, &info, (void **)&others, RTLD_DL_LINKMAP))
        return false;
    while (object && object != others)
        object = object->l_next;
    return object;
}

/*
 * Find the definition that the loader would use without ours, which matches malloc(). dlsym()
 * misses libc_malloc_debug's, whose version is hidden, and dlvsym() misses other allocators'.
 */
static void *find_next(const char *name)
{
    void *versioned = dlvsym(RTLD_NEXT, name, MALLOC_VERSION), *plain = dlsym(RTLD_NEXT, name);
    return versioned && versioned != plain && is_loaded_before(versioned, plain) ? versioned
                                                                                 : plain;
}

/* dlsym() may call free() on its last error message. That one block is leaked. */
static COLD bool find_allocator(void)
{
    static _Thread_local volatile bool is_looking __attribute__((tls_model("initial-exec")));
    if (is_looking)
        return false;
    is_looking = true;
    next_free = (void (*)(void *))find_next("free");
    next_realloc = (void *(*)(void *, size_t))find_next("realloc");
    next_trim = (int (*)(size_t))find_next("malloc_trim");
    is_looking = false;
    return true;
}

MODEL_EXPORT void free(void *block)
{
    if (!block || (UNLIKELY(!READ_ONCE(next_free)) && !find_allocator()))
        return;
    if (!READ_ONCE(watch_latest) || !READ_ONCE(is_glibc)) {
        READ_ONCE(next_free)(block);
        return;
    }
    struct snapshot before = look_before(block);
    if (before.mapping.length)
        watch_lose(before.mapping, HOLE_FREE);
    READ_ONCE(next_free)(block);
    look_after(&before);
}

MODEL_EXPORT void *realloc(void *block, size_t size)
{
    if (UNLIKELY(!READ_ONCE(next_realloc)) && !find_allocator())
        return NULL;
    if (!READ_ONCE(watch_latest) || !READ_ONCE(is_glibc))
        return READ_ONCE(next_realloc)(block, size);
    struct snapshot before = look_before(block);
    void *resized = READ_ONCE(next_realloc)(block, size);
    struct change old = before.mapping;
    if (old.length && (resized || !size)) {
        uint64_t kept = resized == block ? own_mapping(0, header_of(resized)).length : 0;
        if (kept < old.length)
            watch_lose((struct change){old.latest, old.address + kept, old.length - kept},
                       HOLE_REALLOC);
    }
    look_after(&before);
    return resized;
}

MODEL_EXPORT int malloc_trim(size_t pad)
{
    if (!READ_ONCE(next_trim) && !find_allocator())
        return 0;
    struct snapshot before = look_before(NULL);
    int result = READ_ONCE(next_trim)(pad);
    if (before.latest)
        look_after(&before);
    return result;
}

/* These tunables change the layout of heaps, or forbid reading a block's header. */
static bool has_usual_layout(void)
{
    const char *tunables = getenv("GLIBC_TUNABLES");
    return !tunables || !(strstr(tunables, "malloc.hugetlb") || strstr(tunables, "mem.tagging"));
}

__attribute__((constructor)) static void identify_allocator(void)
{
    Dl_info allocator, libc;
    is_glibc = find_allocator() && dladdr((void *)next_free, &allocator) &&
               dladdr(gnu_get_libc_version(), &libc) && allocator.dli_fbase == libc.dli_fbase &&
               has_usual_layout();
}
