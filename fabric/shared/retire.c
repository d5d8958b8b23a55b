#include "shared/retire.h"

#include "shared/remote_access.h"

#include <stdlib.h>

static struct retirement {
    struct lock lock;
    struct retiree {
        struct retiree *next;
        uint32_t epoch;
        void (*release)(void *block, size_t bytes);
        void *block;
        size_t bytes;
    } * list;
} retirement;

void retired_collect(void)
{
    lock_take(&retirement.lock);
    struct retiree **safe = &retirement.list;
    if (*safe) {
        uint32_t oldest = accessors_oldest_epoch();
        while (*safe && !is_after(oldest, (*safe)->epoch)) /* the newest comes first */
            safe = &(*safe)->next;
    }
    struct retiree *retiree = *safe;
    *safe = NULL;
    lock_release(&retirement.lock);

    for (struct retiree *next; retiree; retiree = next) {
        next = retiree->next;
        retiree->release(retiree->block, retiree->bytes);
        free(retiree);
    }
}

void retire(void (*release)(void *block, size_t bytes), void *block, size_t bytes)
{
    struct retiree *retiree = malloc(sizeof(*retiree));
    if (!retiree)
        return; /* The block then stays until the process ends. */
    lock_take(&retirement.lock);
    *retiree = (struct retiree){retirement.list, shared->epoch++, release, block, bytes};
    retirement.list = retiree;
    lock_release(&retirement.lock);
    retired_collect();
}

void retired_after_fork(void)
{
    retirement = (struct retirement){0};
}
