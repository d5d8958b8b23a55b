/*
 * Profiles through the program's own all-gather. Its pieces must be equally long, so the ranks
 * first gather the lengths of their entries, and then the entries, each padded to the longest.
 */
#include "group/job.h"

enum {
    LENGTH_BYTES = 4
};

struct bootstrap {
    struct vbi_exchange exchange;
    struct vbi_job job;
    size_t stride;
    uint8_t *_Atomic entries; /* NULL until all are there */
};

/* The caller frees *@all. */
static int gather(const struct vbi_job *job, const uint8_t *own, size_t len, uint8_t **all)
{
    if (!(*all = calloc(job->size, len)))
        return vbi_no_memory();
    int rc = job->all_gather(job->user, own, *all, len);
    if (rc == 0)
        return 0;
    free(*all);
    return vbi_fail(VB_EPEER, "job-all-gather",
                    "the all-gather that was given to vb_group_join_with() returned %d; see that "
                    "all %u ranks are running and make this call",
                    rc, job->size);
}

/* Returns the longest of the ranks' lengths. */
static int gather_lengths(const struct vbi_job *job, size_t len)
{
    uint8_t own[LENGTH_BYTES], *lengths;
    vbi_store32(own, (uint32_t)len);
    VBI_TRY(gather(job, own, sizeof own, &lengths));
    for (size_t rank = 0; rank < job->size; rank++)
        len = VBI_MAX(len, vbi_load32(lengths + rank * LENGTH_BYTES));
    free(lengths);
    if (len <= VBI_ENTRY_MAX)
        return (int)len;
    return vbi_fail(VB_EPEER, "protocol",
                    "the all-gather that was given to vb_group_join_with() delivered bytes that no "
                    "rank gave it; see that all ranks make this call at the same point");
}

static int take(const struct bootstrap *self, uint8_t *entries, uint32_t rank,
                uint8_t bytes[VBI_PROFILE_MAX])
{
    struct vbi_wire in = vbi_reader(entries + rank * self->stride, self->stride);
    return vbi_entry_take(&self->job, &in, rank, bytes);
}

static int publish(struct vbi_exchange *exchange, const struct vbi_job *job, const uint8_t *profile,
                   size_t len)
{
    struct bootstrap *self = VBI_OWNER(exchange, struct bootstrap, exchange);
    uint8_t own[VBI_ENTRY_MAX] = {0}, *entries;
    int rc = gather_lengths(job, vbi_entry_write(job, profile, len, own));
    VBI_TRY(rc);
    self->stride = (size_t)rc;
    VBI_TRY(gather(job, own, self->stride, &entries));
    self->entries = entries;
    for (uint32_t rank = 0; rank < job->size; rank++)
        VBI_TRY(take(self, entries, rank, own));
    return 0;
}

static int fetch(struct vbi_directory *directory, uint32_t rank, uint8_t bytes[VBI_PROFILE_MAX])
{
    struct bootstrap *self = VBI_OWNER(directory, struct bootstrap, exchange.directory);
    uint8_t *entries = self->entries;
    return entries ? take(self, entries, rank, bytes) : VB_EAGAIN;
}

static void close_bootstrap(struct vbi_directory *directory)
{
    struct bootstrap *self = VBI_OWNER(directory, struct bootstrap, exchange.directory);
    free(self->entries);
    free(self);
}

int vbi_bootstrap_open(const struct vbi_job *job, struct vbi_exchange **out)
{
    struct bootstrap *self = calloc(1, sizeof *self);
    if (!self)
        return vbi_no_memory();
    self->exchange = (struct vbi_exchange){{.fetch = fetch, .close = close_bootstrap}, publish};
    self->job = *job;
    *out = &self->exchange;
    return 0;
}
