#include "region.h"

#include "context.h"

#include <pthread.h>
#include <sys/mman.h>

static LIST_HEAD(, region) mapped;

/* The library keeps allocated regions from a child, where views of them must still not fault. */
static void map_zeros(void)
{
    struct region *region;
    LIST_FOREACH(region, &mapped, mapped_node)
    (void)mmap(region->base, region->len, PROT_READ | PROT_WRITE,
               MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED, -1, 0);
}

bool region_init(void)
{
    return pthread_atfork(NULL, NULL, map_zeros) == 0 || PyErr_NoMemory();
}

struct domain *domain_hold(struct domain *domain)
{
    if (!domain && !(domain = calloc(1, sizeof *domain)))
        return (void *)PyErr_NoMemory();
    domain->refs++;
    return domain;
}

void domain_drop(struct domain *domain)
{
    if (!domain || --domain->refs)
        return;
    free(domain->regions);
    free(domain);
}

struct region *region_new(struct domain *domain)
{
    struct region *region = calloc(1, sizeof *region);
    if (!region)
        return (void *)PyErr_NoMemory();
    region->refs = 1;
    region->domain = domain;
    return region;
}

static void release_bytes(struct region *region)
{
    if (region->is_mapped) {
        region->is_mapped = false;
        LIST_REMOVE(region, mapped_node);
        madvise(region->base, region->len, MADV_REMOVE); /* The context has its file open. */
        munmap(region->base, region->len);
    }
    buffer_release(&region->source);
}

void region_drop(struct region *region)
{
    if (!region || --region->refs)
        return;
    release_bytes(region);
    free(region);
}

/* The number of regions that start at or before @address. */
static size_t count_up_to(const struct domain *domain, const char *address)
{
    size_t low = 0, high = domain->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (domain->regions[middle]->base <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static bool make_room(struct domain *domain)
{
    if (domain->count < domain->room)
        return true;
    size_t room = 2 * domain->room + 8;
    struct region **regions = reallocarray(domain->regions, room, sizeof *regions);
    if (!regions)
        return PyErr_NoMemory();
    domain->regions = regions;
    domain->room = room;
    return true;
}

bool region_add(struct region *region, bool is_mapped)
{
    struct domain *domain = region->domain;
    if ((region->is_mapped = is_mapped))
        LIST_INSERT_HEAD(&mapped, region, mapped_node);
    if (!make_room(domain)) {
        /* Its key is unknown, so only another thread's operation could keep it in use. */
        region->refs += vb_mem_free(region->mem) < 0;
        region->mem = NULL;
        return false;
    }
    size_t at = count_up_to(domain, region->base);
    memmove(domain->regions + at + 1, domain->regions + at,
            (domain->count++ - at) * sizeof *domain->regions);
    domain->regions[at] = region;
    domain->longest = region->len > domain->longest ? region->len : domain->longest;
    region->refs++;
    return true;
}

/* The library has deregistered it. */
static void remove_region(struct region *region)
{
    struct domain *domain = region->domain;
    size_t at = count_up_to(domain, region->base) - 1;
    while (domain->regions[at] != region)
        at--;
    memmove(domain->regions + at, domain->regions + at + 1,
            (--domain->count - at) * sizeof *domain->regions);
    domain->unwanted -= !region->owner;
    region->mem = NULL;
    if (!region->was_exported)
        release_bytes(region);
    region_drop(region);
}

int region_deregister(struct region *region)
{
    /* With none open, the region goes when the last has closed. */
    struct context *context = context_of_domain(region->domain);
    struct call call;
    if (region->users || region->is_being_freed || !context)
        return VB_EBUSY;
    Py_INCREF((PyObject *)context);
    region->is_being_freed = true;
    call_begin_closing(&call, &context->handle);
    int rc = vb_mem_free(region->mem);
    call_end(&call, 0);
    region->is_being_freed = false;
    if (rc == 0)
        remove_region(region);
    Py_DECREF((PyObject *)context);
    return rc;
}

void domain_sweep(struct domain *domain)
{
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    for (size_t i = 0; i < domain->count;)
        i += domain->regions[i]->owner || region_deregister(domain->regions[i]) < 0;
    PyErr_Restore(type, value, traceback);
}

void domain_join(struct domain *domain)
{
    domain->contexts++;
}

void domain_leave(struct domain *domain, enum handle_state state)
{
    if (--domain->contexts)
        return;
    /* Releasing one buffer may run code that uses another region. */
    for (size_t i = 0; i < domain->count; i++)
        if (domain->regions[i]->owner)
            domain->regions[i]->owner->state = state;
    for (size_t i = domain->count; i--;)
        remove_region(domain->regions[i]);
}

static struct region *find(const struct domain *domain, const struct buffer *buffer)
{
    for (size_t at = count_up_to(domain, buffer->base); at--;) {
        struct region *region = domain->regions[at];
        size_t offset = buffer->base - region->base;
        if (offset >= domain->longest)
            break;
        if (offset < region->len && buffer->len <= region->len - offset &&
            region->is_device == buffer->is_device && region->owner && !region->is_being_freed)
            return region;
    }
    return NULL;
}

bool region_use(struct domain *domain, struct buffer *buffer)
{
    struct region *region = buffer->len ? find(domain, buffer) : NULL;
    if (!region)
        return !buffer->is_device || !buffer->len ||
               fail(VB_EINVAL, "buffer",
                    "the tensor is on a device, and not in memory that is registered with this "
                    "context; call register_device() first, or move it to the CPU");
    region->refs++;
    region->users++;
    buffer->region = region;
    return true;
}

void region_end_use(struct buffer *buffer)
{
    struct region *region = buffer->region;
    if (!region)
        return;
    buffer->region = NULL;
    region->users--;
    region_drop(region);
}
