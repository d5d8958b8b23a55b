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
#include "group/survey.h"

/* What each rank tells all:  color (4)  order (4)  a random number (8) */
enum {
    AT_COLOR = 0,
    AT_ORDER = 4,
    AT_RANDOM = 8,
    ENTRY_BYTES = 16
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

static int choose_ranks(const vb_group *parent, const uint8_t *entries, int color)
{
    uint32_t *ranks = parent->new_part->job_ranks = malloc(parent->size * sizeof *ranks);
    if (!ranks)
        return vbi_no_memory();
    int size = 0, own = 0;
    for (int rank = 0; rank < parent->size; rank++)
        if (rank == parent->rank || field_of(entries, rank, AT_COLOR) == color)
            ranks[size++] = rank;
    qsort_r(ranks, size, sizeof *ranks, compare_ranks, (void *)entries);
    VBI_TRY(vbi_placement_of_part(parent->placement, ranks, size, &parent->new_part->placement));
    for (int rank = 0; rank < size; rank++) {
        own = (int)ranks[rank] == parent->rank ? rank : own;
        ranks[rank] = vbi_group_job_rank(parent, ranks[rank]);
    }
    return vbi_group_set_ranks(parent->new_part, own, size);
}

static int open_part(vb_group *parent, const uint8_t *entries)
{
    int color = field_of(entries, parent->rank, AT_COLOR);
    VBI_TRY(vbi_group_create(parent->ctx, parent->depth, &parent->new_part));
    VBI_TRY(choose_ranks(parent, entries, color));
    vb_group *part = parent->new_part;
    uint64_t salt = vbi_hash(color, entries + AT_RANDOM, sizeof(uint64_t));
    vbi_ctx_lock(part->ctx);
    int rc = vbi_service_open_part(parent->service, salt, part->rank, part->size, part->job_ranks,
                                   &part->member, &part->service);
    vbi_ctx_unlock(part->ctx);
    return rc;
}

static void make_part(struct vbi_coll *coll, void *entries, size_t len, int root)
{
    (void)len, (void)root;
    if (open_part(coll->group, entries) < 0)
        vbi_coll_give_up(coll);
}

static void hand_over(struct vbi_coll *coll, void *part, size_t len, int root)
{
    (void)len, (void)root;
    *(vb_group **)part = coll->group->new_part;
    coll->group->new_part = NULL;
}

struct split {
    int color, order;
    vb_group **part;
};

static void run_split(struct vbi_coll *coll, const void *arguments)
{
    const struct split *split = arguments;
    uint8_t *entries = vbi_coll_scratch(coll, (size_t)coll->size * ENTRY_BYTES);
    if (!entries)
        return;
    uint8_t *own = entries + (size_t)coll->rank * ENTRY_BYTES;
    vbi_store32(own + AT_COLOR, split->color);
    vbi_store32(own + AT_ORDER, split->order);
    vbi_store64(own + AT_RANDOM, vbi_random());
    vbi_all_gather(coll, own, entries, ENTRY_BYTES);
    vbi_coll_await_all(coll);
    if (split->color != VB_NO_PART)
        vbi_coll_then(coll, make_part, entries, 0, 0);
    /* A barrier, so that no rank dials a service that is not there yet. */
    vbi_all_gather(coll, own, own, 0);
    vbi_coll_await_all(coll);
    vbi_coll_then(coll, hand_over, split->part, 0, 0);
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
    VBI_TRY(vbi_coll_open(group, VBI_CALL_SPLIT, 0, 0, 0, true, op, &coll));
    vbi_coll_note(coll, (uint64_t)color << 32 | (uint32_t)order);
    vbi_coll_note(coll, (uintptr_t)part);
    const struct split split = {color, order, part};
    vbi_coll_with_placement(coll, run_split, &split, sizeof split);
    group->refs++;
    int rc = vbi_coll_end(coll);
    if (vbi_group_has_failed(group))
        vbi_group_discard_new_part(group);
    vbi_group_drop(group);
    return rc;
}
