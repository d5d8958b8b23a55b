/* Verbena: the ranks of a job. Include <verbena.h>. */
#ifndef VERBENA_GROUP_H
#define VERBENA_GROUP_H

#include <verbena/base.h>

#define VB_RANKS_MAX 65536

/* Options of vb_group_join(). Under `verbena run -n`, `mpirun` or `srun`, none is needed. */
typedef struct vb_group_options {
    uint32_t size;          /* of this struct, not of the job */
    uint32_t flags;         /* none yet */
    const char *rendezvous; /* VERBENA_RENDEZVOUS: rank 0's "host:port", or a shared directory */
    const char *key;        /* VERBENA_JOB_KEY: a secret that all ranks hold */
    uint32_t rank;          /* VERBENA_RANK; set it together with ranks */
    uint32_t ranks;         /* VERBENA_SIZE: how many there are */
    uint32_t timeout_ms;    /* VERBENA_JOIN_TIMEOUT_MS: for a rank to arrive; 5 minutes */
    uint32_t depth;         /* as in vb_ep_options */
} vb_group_options;

/*
 * VB_GROUP_OPTIONS(...) builds these options in place. A caller may put the job's size in .size by
 * mistake, so the macro puts a second struct after the first. The library then never takes that
 * size for the larger struct of a later version.
 */
#ifdef __cplusplus
#define VB_GROUP_OPTIONS(...)                  \
    ([](const vb_group_options *vb_) {         \
        struct {                               \
            vb_group_options at[2];            \
        } vb_two_ = {{*vb_, *vb_}};            \
        return vb_two_;                        \
    }(VB_MAKE_(vb_group_options, __VA_ARGS__)) \
         .at +                                 \
     0)
#else
#define VB_GROUP_OPTIONS(...) \
    (&(const vb_group_options[]){{.size = sizeof(vb_group_options), __VA_ARGS__}, {.size = 1}}[0])
#endif

/**
 * Join a job, learning rank and size from the rendezvous if there is one, or else from PMIx.
 *
 * Ranks connect on first use, and one that never arrives is named in the error. Only holders of
 * the job's key can join. The group and its endpoints last until vb_close(). If a process joins
 * several times, as with a context for each thread, all ranks must do so in the same order. A
 * second process that claims a rank of a running job gets VB_EREFUSED.
 */
VB_API int vb_group_join(vb_ctx *ctx, const vb_group_options *options, vb_group **group);

/**
 * Get this process's rank, from 0.
 *
 * Returns the rank, or a negative code.
 */
VB_API int vb_group_rank(const vb_group *group);

/**
 * Get the number of ranks.
 *
 * Returns that number, or a negative code.
 */
VB_API int vb_group_size(const vb_group *group);

/**
 * Store in @ep the endpoint for @rank, which may be this process's own.
 *
 * It belongs to the group, and connects when either end first uses it.
 */
VB_API int vb_group_ep(vb_group *group, int rank, vb_ep **ep);

#endif
