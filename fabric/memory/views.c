#include "memory/views.h"

#include "base/list.h"
#include "shared/heap.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

struct view *_Atomic views[MAX_FILES];

struct mapped_view {
    struct view view;
    struct node node;
    uint32_t file;
    size_t bytes;
};

static struct lock lock;
static struct node *mapped;
static unsigned chances_to_skip;

static void unmap(void *block, size_t bytes)
{
    struct mapped_view *stale = block;
    if (stale->view.base)
        munmap(stale->view.base, bytes);
    free(stale);
}

static void retire_stale(void)
{
    unsigned count = 0;
    for (struct node *node = mapped, *next; node; node = next) {
        next = node->next;
        count++;
        struct mapped_view *view = CONTAINER_OF(node, struct mapped_view, node);
        struct file_record *record = &shared->files[view->file];
        if (record->serial == view->view.serial && model_alive(record->owner))
            continue;
        views[view->file] = NULL;
        list_remove(node);
        retire(unmap, view, view->bytes);
    }
    chances_to_skip = count / 8;
}

/* Looking at every view each time would make connecting to many peers quadratic. */
static void retire_stale_now_and_then(void)
{
    if (chances_to_skip)
        chances_to_skip--;
    else
        retire_stale();
}

void views_collect(void)
{
    lock_take(&lock);
    retire_stale_now_and_then();
    lock_release(&lock);
}

static char *map_file(struct file_record *record, size_t bytes)
{
    char path[64];
    snprintf(path, sizeof(path), "/proc/%d/fd/%d", model_pid(record->owner), record->fd);
    int fd = open(path, O_RDWR | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (fd < 0)
        return NULL;
    struct stat file;
    void *base = MAP_FAILED;
    if (fstat(fd, &file) == 0 && file.st_dev == record->file_system && file.st_ino == record->inode)
        base = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    close(fd);
    if (base == MAP_FAILED)
        return NULL;
    madvise(base, bytes, MADV_DONTDUMP);
    return base;
}

static struct view *add_view(uint32_t file)
{
    struct file_record *record = &shared->files[file];
    uint64_t serial = record->serial;
    struct mapped_view *view = serial ? calloc(1, sizeof(*view)) : NULL;
    if (!view)
        return NULL;
    view->file = file;
    view->bytes = record->size;
    view->view = (struct view){serial, map_file(record, view->bytes)};
    list_add(&mapped, &view->node);
    views[file] = &view->view;
    return &view->view;
}

COLD struct view *view_create(uint32_t file)
{
    int cancel_state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    lock_take(&lock);
    if (views[file])
        retire_stale();
    else
        retire_stale_now_and_then();
    struct view *view = views[file];
    if (!view)
        view = add_view(file);
    lock_release(&lock);
    pthread_setcancelstate(cancel_state, NULL);
    return view;
}

void views_after_fork(void)
{
    /* The child can keep the mappings, unless another thread was changing the list. */
    if (READ_ONCE(lock.count) & 1) {
        for (uint32_t file = 0; file < shared->used[TABLE_FILES]; file++)
            views[file] = NULL;
        mapped = NULL;
    }
    lock = (struct lock){0};
}
