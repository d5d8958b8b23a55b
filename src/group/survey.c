#include "group/survey.h"

#include "group/algorithms.h"

struct postponed {
    vbi_algorithm_fn *algorithm;
    max_align_t arguments[];
};

static void keep_placement(struct vbi_coll *coll, void *bytes, size_t len, int root)
{
    (void)root;
    struct vbi_site *sites = calloc(coll->size, sizeof *sites);
    struct vbi_wire in = vbi_reader(bytes, len);
    for (int rank = 0; sites && rank < coll->size; rank++)
        vbi_site_wire(&in, &sites[rank]);
    if ((sites ? vbi_placement_create(sites, coll->size, &coll->group->placement)
               : vbi_no_memory()) < 0)
        vbi_coll_give_up(coll);
    free(sites);
}

static void write_own_site(const vb_group *group, uint8_t *bytes)
{
    struct vbi_site site;
    vbi_ctx_lock(group->ctx);
    vbi_site_describe(&group->ctx->agent, &group->service->terms, &site);
    vbi_ctx_unlock(group->ctx);
    struct vbi_wire out = vbi_writer(bytes, VBI_SITE_BYTES);
    vbi_site_wire(&out, &site);
    assert(!out.bad);
}

/* A stage, since a call that is queued before this one may yet learn it. */
static void survey(struct vbi_coll *coll, void *buf, size_t len, int root)
{
    (void)buf, (void)len, (void)root;
    size_t all_bytes = (size_t)coll->size * VBI_SITE_BYTES;
    uint8_t *sites = coll->group->placement ? NULL : vbi_coll_scratch(coll, all_bytes);
    if (!sites)
        return;
    write_own_site(coll->group, sites + (size_t)coll->rank * VBI_SITE_BYTES);
    struct vbi_team all = vbi_team_by_rank(coll);
    vbi_gather_in_place(coll, &all, sites, VBI_SITE_BYTES, VBI_WIDE_RADIX);
    vbi_coll_await_all(coll);
    vbi_broadcast_by_tree(coll, &all, sites, all_bytes, 0, VBI_WIDE_RADIX);
    vbi_coll_await_all(coll);
    vbi_coll_then(coll, keep_placement, sites, all_bytes, 0);
}

void vbi_survey(struct vbi_coll *coll)
{
    vbi_coll_then(coll, survey, NULL, 0, 0);
}

static void run_postponed(struct vbi_coll *coll, void *buf, size_t len, int root)
{
    (void)len, (void)root;
    const struct postponed *postponed = buf;
    postponed->algorithm(coll, postponed->arguments);
}

void vbi_coll_postpone(struct vbi_coll *coll, vbi_algorithm_fn *algorithm, const void *arguments,
                       size_t len)
{
    struct postponed *postponed = (void *)vbi_coll_scratch(coll, sizeof *postponed + len);
    if (!postponed)
        return;
    postponed->algorithm = algorithm;
    if (len)
        memcpy(postponed->arguments, arguments, len);
    vbi_coll_then(coll, run_postponed, postponed, 0, 0);
}
