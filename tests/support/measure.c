#include "support/support.h"

#include <dirent.h>
#include <malloc.h>
#include <stdio.h>
#include <time.h>

/* Sanitizers bring an allocator of their own. */
__attribute__((weak)) size_t __sanitizer_get_current_allocated_bytes(void);

int64_t now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

void sleep_ms(int ms)
{
    struct timespec left = {ms / 1000, ms % 1000 * 1000000L};
    while (nanosleep(&left, &left))
        continue;
}

void *allocate(size_t bytes)
{
    void *memory = calloc(1, bytes ? bytes : 1);
    CHECK(memory);
    return memory;
}

int64_t heap_bytes(void)
{
    if (__sanitizer_get_current_allocated_bytes)
        return (int64_t)__sanitizer_get_current_allocated_bytes();
    struct mallinfo2 heap = mallinfo2();
    return (int64_t)(heap.uordblks + heap.hblkhd);
}

int mapping_count(void)
{
    FILE *maps = fopen("/proc/self/maps", "re");
    CHECK(maps);
    int count = 0;
    for (int c; (c = getc(maps)) != EOF;)
        count += c == '\n';
    fclose(maps);
    return count;
}

static int entry_count(const char *path)
{
    DIR *folder = opendir(path);
    CHECK(folder);
    int count = 0;
    for (const struct dirent *entry; (entry = readdir(folder));)
        count += entry->d_name[0] != '.';
    closedir(folder);
    return count;
}

int descriptor_count(void)
{
    return entry_count("/proc/self/fd");
}

int thread_count(void)
{
    return entry_count("/proc/self/task");
}
