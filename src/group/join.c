/* Joining a job. */

#include "base/settings.h"
#include "connect/describe.h"
#include "connect/listen.h"
#include "group/job.h"
#include "group/lifecycle.h"

enum {
    JOIN_TIMEOUT_MS = 5 * 60 * 1000 /* Loading a large program from a busy file system is slow. */
};

static int read_rank_and_size(const vb_group_options *options, struct vbi_job *job)
{
    job->size = options->ranks;
    job->rank = options->ranks ? options->rank : 0;
    VBI_TRY(vbi_setting_number(&job->size, "VERBENA_SIZE", 1, VB_RANKS_MAX, 0));
    if (!options->ranks)
        VBI_TRY(vbi_setting_number(&job->rank, "VERBENA_RANK", 0, VB_RANKS_MAX - 1, UINT32_MAX));
    if (!job->size || job->rank == UINT32_MAX)
        return vbi_fail(VB_EINVAL, "no-job",
                        "a rendezvous needs VERBENA_RANK and VERBENA_SIZE too, or .rank and .ranks "
                        "in the options");
    if (job->rank >= job->size)
        return vbi_fail(VB_EINVAL, "job-rank", "there is no rank %u among %u; they count from 0",
                        job->rank, job->size);
    return 0;
}

/* An option that the launcher overrules would leave the program wrong about who it is. */
static int check_rank_and_size(const vb_group_options *options, const struct vbi_job *job)
{
    if (!options->ranks && options->rank && options->rank != job->rank)
        return vbi_fail(VB_EINVAL, "options",
                        "vb_group_options has .rank = %u without .ranks, and the launcher makes "
                        "this process rank %u of %u; set both fields, or neither",
                        options->rank, job->rank, job->size);
    if (options->ranks && (options->rank != job->rank || options->ranks != job->size))
        return vbi_fail(VB_EINVAL, "options",
                        "vb_group_options has .rank = %u and .ranks = %u, but PMIx makes this "
                        "process rank %u of %u; leave both out, or give a rendezvous too",
                        options->rank, options->ranks, job->rank, job->size);
    return 0;
}

/* The option is the limit for both. */
static int read_timeouts(const vb_ctx *ctx, const vb_group_options *options, struct vbi_job *job)
{
    uint32_t join_ms = options->timeout_ms;
    job->timeout_ns = join_ms ? join_ms * VBI_MS : ctx->agent.timeout_ns;
    VBI_TRY(vbi_setting_quantity(&join_ms, "VERBENA_JOIN_TIMEOUT_MS", VBI_UNIT_MS, 1, UINT32_MAX,
                                 VBI_MAX(JOIN_TIMEOUT_MS, job->timeout_ns / VBI_MS)));
    job->join_timeout_ns = join_ms * VBI_MS;
    return 0;
}

static int fail_no_job(void)
{
    static const char by_hand[] = "or set VERBENA_RENDEZVOUS, VERBENA_RANK and VERBENA_SIZE";
    bool has_pmi = vbi_setting(NULL, "PMI_RANK");
    /* A batch script has Slurm's other variables too, but only srun starts a step. */
    if (vbi_setting(NULL, "SLURM_STEP_ID"))
        return vbi_fail(VB_EINVAL, "no-job",
                        "srun started this process %s, and Verbena needs PMIx; use `srun "
                        "--mpi=pmix` (`srun --mpi=list` shows whether Slurm has it), %s",
                        has_pmi ? "with PMI-1 or PMI-2" : "with no MPI plug-in", by_hand);
    if (has_pmi)
        return vbi_fail(VB_EINVAL, "no-job",
                        "the launcher offers only PMI-1 or PMI-2, and Verbena needs PMIx; use Open "
                        "MPI's mpirun or `srun --mpi=pmix`, %s",
                        by_hand);
    return vbi_fail(VB_EINVAL, "no-job",
                    "this process is not a rank of any job; start it with `verbena run -n N`, "
                    "mpirun or `srun --mpi=pmix`, %s",
                    by_hand);
}

static int open_exchange(vb_ctx *ctx, const vb_group_options *options, struct vbi_job *job,
                         struct vbi_exchange **exchange)
{
    const char *key = vbi_setting(options->key, "VERBENA_JOB_KEY");
    job->key = key ? vbi_hash(0, key, strlen(key)) | 1 : 0;
    if (job->all_gather) {
        if (!options->ranks || options->rendezvous)
            return vbi_fail(VB_EINVAL, "options",
                            "vb_group_join_with() needs .rank and .ranks in its options, as the "
                            "all-gather counts them, and takes no .rendezvous");
        VBI_TRY(read_rank_and_size(options, job));
        return vbi_bootstrap_open(job, exchange);
    }
    job->rendezvous = vbi_setting(options->rendezvous, "VERBENA_RENDEZVOUS");
    if (!job->rendezvous && vbi_setting(NULL, "PMIX_RANK"))
        return vbi_pmix_open(job, exchange);
    if (!job->rendezvous)
        return fail_no_job();
    VBI_TRY(read_rank_and_size(options, job));
    return strchr(job->rendezvous, '/') ? vbi_folder_open(&ctx->agent.loop, job, exchange)
                                        : vbi_rendezvous_open(&ctx->agent, job, exchange);
}

/* Takes over @exchange. Returns the length of the profile. */
static int open_service(vb_group *group, const vb_group_options *options, const struct vbi_job *job,
                        struct vbi_exchange *exchange, uint8_t profile[VBI_PROFILE_MAX])
{
    vb_ctx *ctx = group->ctx;
    struct vbi_terms terms;
    int rc = check_rank_and_size(options, job);
    if (rc == 0)
        rc = vbi_group_set_ranks(group, (int)job->rank, (int)job->size);
    if (rc == 0)
        rc = vbi_ctx_terms(ctx, &(vb_ep_options){0}, &terms);
    vbi_ctx_lock(ctx);
    if (rc == 0)
        rc = vbi_service_open(&ctx->agent, &terms, &group->member, &group->service);
    if (rc == 0) {
        struct vbi_service *service = group->service;
        service->directory = &exchange->directory;
        service->key = job->key;
        memcpy(service->rendezvous_ip, job->rendezvous_ip, sizeof job->rendezvous_ip);
        service->timeout_ns = job->timeout_ns;
        service->join_timeout_ns = job->join_timeout_ns;
        rc = vbi_service_make_group(service, job->rank, job->size, job->is_local);
    } else {
        exchange->directory.close(&exchange->directory);
    }
    if (rc == 0)
        rc = (int)vbi_describe(&ctx->agent, &group->service->terms,
                               group->service->token ^ job->key, true, profile);
    vbi_ctx_unlock(ctx);
    return rc;
}

/* Finding the rendezvous and publishing there may block, and touch nothing of the data path. */
static int join(vb_group *group, const vb_group_options *options, struct vbi_job job,
                const char *call)
{
    vb_ctx *ctx = group->ctx;
    VBI_TRY(read_timeouts(ctx, options, &job));
    vbi_ctx_lock(ctx);
    snprintf(job.process, sizeof job.process, "pid %d on %.64s", getpid(), ctx->agent.host->name);
    vbi_ctx_unlock(ctx);
    struct vbi_exchange *exchange;
    VBI_SHOW_CALL(ctx, call);
    vbi_ctx_step_out(ctx);
    int rc = open_exchange(ctx, options, &job, &exchange);
    vbi_ctx_step_in(ctx);
    VBI_TRY(rc);
    uint8_t profile[VBI_PROFILE_MAX];
    int len = open_service(group, options, &job, exchange, profile);
    VBI_TRY(len);
    vbi_interruptible_begin(&ctx->worker.interrupt, ctx->worker.stop_check);
    vbi_ctx_step_out(ctx);
    rc = exchange->publish(exchange, &job, profile, (size_t)len);
    rc = vbi_interruptible_end(rc, call);
    vbi_ctx_step_in(ctx);
    return rc < 0 ? rc : vbi_ctx_check_open(ctx, call);
}

static int read_options(vb_group_options *options, const vb_group_options *given)
{
    int rc = VBI_READ_OPTIONS(options, given, 0, vb_group_options);
    if (rc < 0 && given->size != sizeof *given)
        return vbi_fail(rc, "options", "%s. The number of ranks goes in .ranks", vb_error());
    return rc;
}

static int make_group(vb_ctx *ctx, const vb_group_options *given, struct vbi_job job,
                      const char *call, vb_group **out)
{
    vb_group_options options = {0};
    VBI_ENTER(ctx, call);
    VBI_TRY(read_options(&options, given));
    VBI_TRY(vbi_ctx_check_open(ctx, call));
    vb_group *group;
    VBI_TRY(vbi_group_create(ctx, options.depth, &group));
    int rc = join(group, &options, job, call);
    if (rc < 0)
        vbi_group_discard(group);
    else
        *out = group;
    return rc;
}

int vb_group_join(vb_ctx *ctx, const vb_group_options *options, vb_group **group)
{
    if (!group)
        return vbi_null_argument("vb_group_join()");
    *group = NULL;
    return make_group(ctx, options, (struct vbi_job){0}, "vb_group_join()", group);
}

int vb_group_join_with(vb_ctx *ctx, const vb_group_options *options, vb_all_gather_fn *all_gather,
                       void *user, vb_group **group)
{
    if (group)
        *group = NULL;
    if (!group || !all_gather)
        return vbi_null_argument("vb_group_join_with()");
    return make_group(ctx, options, (struct vbi_job){.all_gather = all_gather, .user = user},
                      "vb_group_join_with()", group);
}
