#include "transport/device_index.h"

#include "base/error.h"

struct vbi_indexed_region {
    uintptr_t start, end;
    uintptr_t reach; /* the highest end of this and all before it */
    struct vb_mem *mem;
    bool is_leaving;
};

/* How many regions start at or before @address. */
static size_t count_up_to(const struct vbi_device_index *index, uintptr_t address)
{
    size_t low = 0, high = index->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (index->at[middle].start <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static size_t place_of(const struct vbi_device_index *index, const struct vb_mem *mem)
{
    size_t place = 0;
    while (place < index->count && index->at[place].mem != mem)
        place++;
    return place;
}

static void update_reach(struct vbi_device_index *index, size_t from)
{
    for (size_t i = from; i < index->count; i++)
        index->at[i].reach = VBI_MAX(index->at[i].end, i ? index->at[i - 1].reach : 0);
}

int vbi_device_index_add(struct vbi_device_index *index, struct vb_mem *mem, const void *base,
                         size_t len)
{
    uintptr_t start = (uintptr_t)base;
    pthread_mutex_lock(&index->lock);
    struct vbi_indexed_region *at = realloc(index->at, (index->count + 1) * sizeof *at);
    if (at) {
        index->at = at;
        size_t place = count_up_to(index, start);
        memmove(at + place + 1, at + place, (index->count++ - place) * sizeof *at);
        at[place] = (struct vbi_indexed_region){.start = start, .end = start + len, .mem = mem};
        update_reach(index, place);
    }
    pthread_mutex_unlock(&index->lock);
    return at ? 0 : vbi_no_memory();
}

void vbi_device_index_remove(struct vbi_device_index *index, const struct vb_mem *mem)
{
    pthread_mutex_lock(&index->lock);
    size_t place = place_of(index, mem);
    if (place < index->count) {
        struct vbi_indexed_region *at = index->at + place;
        memmove(at, at + 1, (--index->count - place) * sizeof *at);
        update_reach(index, place);
    }
    pthread_mutex_unlock(&index->lock);
}

void vbi_device_index_mark(struct vbi_device_index *index, const struct vb_mem *mem,
                           bool is_leaving)
{
    pthread_mutex_lock(&index->lock);
    index->at[place_of(index, mem)].is_leaving = is_leaving;
    pthread_mutex_unlock(&index->lock);
}

static uintptr_t end_of(const void *bytes, size_t len)
{
    return (uintptr_t)bytes + VBI_MIN(len, UINTPTR_MAX - (uintptr_t)bytes);
}

struct vb_mem *vbi_device_index_find(struct vbi_device_index *index, const void *bytes, size_t len)
{
    uintptr_t end = end_of(bytes, len);
    struct vb_mem *mem = NULL;
    pthread_mutex_lock(&index->lock);
    for (size_t i = count_up_to(index, (uintptr_t)bytes); i-- > 0 && index->at[i].reach >= end;) {
        if (index->at[i].end < end)
            continue;
        mem = index->at[i].mem;
        if (!index->at[i].is_leaving)
            break;
    }
    pthread_mutex_unlock(&index->lock);
    return mem;
}

bool vbi_device_index_overlaps(struct vbi_device_index *index, const void *bytes, size_t len)
{
    pthread_mutex_lock(&index->lock);
    size_t count = len ? count_up_to(index, end_of(bytes, len) - 1) : 0;
    bool overlaps = count && index->at[count - 1].reach > (uintptr_t)bytes;
    pthread_mutex_unlock(&index->lock);
    return overlaps;
}
