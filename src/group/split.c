/*
 * Splitting a group. A part has a service of its own, so its connections are its own too.
 *
 * It needs no new profiles. Its ranks look each other up in the job's directory, by their ranks in
 * the job. Each mixes the same random number into its token and into the job's key, so a request
 * that is made from the job's profile names the part's service.
 */
#include "base/settings.h"
#include "connect/listen.h"
#include "group/algorithms.h"
#include "group/arguments.h"
#include "group/lifecycle.h"

/* What each rank tells all:  color (4)  order (4)  a random number (8) */
enum {
    AT_COLOR = 0,
    AT_ORDER = 4,
    AT_RANDOM = 8,
    ENTRY_BYTES = 16
};

struct split {
    int color;
    uint8_t *entries; /* by rank in the parent */
    vb_group *part;
};

static int32_t field_of(const uint8_t *entries, uint32_t rank, size_t at)
{
    return (int32_t)vbi_load32(entries + (size_t)rank * ENTRY_BYTES + at);
}

static int compare_ranks(const void *first, const void *second, void *entries)
{
    uint32_t a = *(const uint32_t *)first, b = *(const uint32_t *)second;
    int32_t order_a = field_of(entries, a, AT_ORDER), order_b = field_of(entries, b, AT_ORDER);
    if (order_a != order_b)
        return order_a < order_b ? -1 : 1;
    return (a > b) - (a < b);
}

static int choose_ranks(const vb_group *parent, const struct split *split)
{
    uint32_t *ranks = split->part->job_ranks = malloc(parent->size * sizeof *ranks);
    if (!ranks)
        return vbi_no_memory();
    int size = 0, own = 0;
    for (int rank = 0; rank < parent->size; rank++)
        if (rank == parent->rank || field_of(split->entries, rank, AT_COLOR) == split->color)
            ranks[size++] = rank;
    qsort_r(ranks, size, sizeof *ranks, compare_ranks, split->entries);
    for (int rank = 0; rank < size; rank++) {
        own = (int)ranks[rank] == parent->rank ? rank : own;
        ranks[rank] = vbi_group_job_rank(parent, ranks[rank]);
    }
    return vbi_group_set_ranks(split->part, own, size);
}

static int open_part(const vb_group *parent, struct split *split)
{
    VBI_TRY(vbi_group_create(parent->ctx, parent->depth, &split->part));
    VBI_TRY(choose_ranks(parent, split));
    vb_group *part = split->part;
    uint64_t salt = vbi_hash(split->color, split->entries + AT_RANDOM, sizeof(uint64_t));
    vbi_ctx_lock(part->ctx);
    int rc = vbi_service_open_part(parent->service, salt, part->rank, part->size, part->job_ranks,
                                   &part->member, &part->service);
    vbi_ctx_unlock(part->ctx);
    return rc;
}

static void make_part(struct vbi_coll *coll, void *split, size_t len, int root)
{
    (void)len, (void)root;
    if (open_part(coll->group, split) < 0)
        vbi_coll_give_up(coll);
}

static void run_split(struct vbi_coll *coll, struct split *split, int order)
{
    if (!(split->entries = vbi_coll_scratch(coll, (size_t)coll->size * ENTRY_BYTES)))
        return;
    uint8_t *own = split->entries + (size_t)coll->rank * ENTRY_BYTES;
    vbi_store32(own + AT_COLOR, split->color);
    vbi_store32(own + AT_ORDER, order);
    vbi_store64(own + AT_RANDOM, vbi_random());
    vbi_all_gather(coll, own, split->entries, ENTRY_BYTES);
    vbi_coll_await_all(coll);
    if (split->color != VB_NO_PART)
        vbi_coll_then(coll, make_part, split, 0, 0);
    /* A barrier, so that no rank dials a service that is not there yet. */
    vbi_all_gather(coll, own, own, 0);
}

int vb_group_split(vb_group *group, int color, int order, const vb_op *op, vb_group **part)
{
    if (!part)
        return vbi_null_argument("vb_group_split()");
    *part = NULL;
    VBI_ENTER(group ? group->ctx : NULL, "vb_group_split()");
    if (color < 0 && color != VB_NO_PART)
        return vbi_fail(VB_EINVAL, "argument",
                        "vb_group_split() was given color %d; it takes 0 or more, or VB_NO_PART",
                        color);
    struct vbi_coll *coll;
    struct split split = {.color = color};
    VBI_TRY(vbi_coll_open(group, VBI_CALL_SPLIT, 0, 0, 0, true, op, &coll));
    run_split(coll, &split, order);
    int rc = vbi_coll_end(coll);
    if (rc == 0)
        *part = split.part;
    else if (split.part)
        vbi_group_discard(split.part);
    return rc;
}
