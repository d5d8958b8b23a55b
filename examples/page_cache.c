/*
 * A cache of 16 KiB pages, spread over the servers of a job. Each server moves its pages to the
 * next one with one call, and fetches them back with another. The owner's program takes no part.
 *
 *   verbena run -n 3 -- page_cache
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <verbena.h>

enum { PAGE = 16 * 1024, PAGES = 32, SLOTS = 61 };

static int must(int rc)
{
    if (rc < 0) { fprintf(stderr, "page_cache: %s\n", vb_error()); exit(1); }
    return rc;
}

static size_t slot_of(size_t page) { return page * 17 % SLOTS; } /* stands in for an index */

int main(void)
{
    vb_ctx *ctx; vb_group *group; vb_mem *store, *own; vb_ep *next;
    must(vb_open(NULL, &ctx));
    must(vb_group_join(ctx, NULL, &group));
    int rank = vb_group_rank(group), size = vb_group_size(group), holder = (rank + 1) % size;
    must(vb_group_ep(group, holder, &next));

    /* Offer a store of slots, and learn the key of every other server's. */
    char key[VB_KEY_MAX] = {0}, (*keys)[VB_KEY_MAX] = calloc(size, sizeof key);
    size_t key_len;
    must(vb_mem_alloc(ctx, (size_t)SLOTS * PAGE, VB_MEM_OPTIONS(.flags = VB_MEM_PUT | VB_MEM_GET), &store));
    const void *offered = vb_mem_key(store, &key_len);
    must(vb_all_gather(group, memcpy(key, offered, key_len), keys, sizeof key, NULL));

    must(vb_mem_alloc(ctx, (size_t)PAGES * PAGE, NULL, &own));
    unsigned char (*pages)[PAGE] = vb_mem_base(own);
    vb_piece list[PAGES];
    for (size_t i = 0; i < PAGES; i++) {
        memset(pages[i], rank + (int)i, PAGE);
        list[i] = (vb_piece){.local = pages[i], .offset = slot_of(i) * PAGE, .len = PAGE};
    }

    /* Evict them all. A later get is ordered after the put, so no flush is needed. */
    must(vb_put_list(next, list, PAGES, keys[holder], VB_OP(.mem = own)));
    memset(pages, 0, (size_t)PAGES * PAGE);

    /* A prefetch whose request goes away. It still has its one event, which frees its pages. */
    vb_event event;
    must(vb_get_list(next, list, PAGES, keys[holder], VB_OP(.flags = VB_ASYNC, .mem = own, .user = list)));
    must(vb_cancel(next, list));
    while (!must(vb_poll(ctx, &event, 1, VB_FOREVER)) || event.user != list)
        continue;
    if (event.status != VB_ECANCELED && event.status != 0) {
        fprintf(stderr, "page_cache: %s\n", vb_event_error(&event));
        exit(1);
    }

    /* Fetch them for a request that cannot wait for long. */
    int right = 0;
    must(vb_get_list(next, list, PAGES, keys[holder], VB_OP(.mem = own, .timeout_ms = 30000)));
    for (int i = 0; i < PAGES; i++)
        right += pages[i][0] == (rank + i) % 256 && !memcmp(pages[i], pages[i] + 1, PAGE - 1);
    printf("server %d: %d of %d pages came back from server %d\n", rank, right, PAGES, holder);
    if (right != PAGES)
        exit(1);

    fflush(stdout);
    must(vb_barrier(group, NULL)); /* The others may still be reading this store. */
    must(vb_close(ctx));
    free(keys);
}
