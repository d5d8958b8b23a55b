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
    uint32_t depth;         /* as in vb_ep_options; also the most open async collectives */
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
 * the job's key can join. The group and its endpoints last until vb_group_free() or vb_close().
 * If a process joins several times, all ranks must do so in the same order. A
 * second process that claims a rank of a running job gets VB_EREFUSED.
 */
VB_API int vb_group_join(vb_ctx *ctx, const vb_group_options *options, vb_group **group);

/* Puts the @len bytes at each rank's @own in @all, in order of rank. Returns 0 for success. */
typedef int vb_all_gather_fn(void *user, const void *own, void *all, size_t len);

/**
 * Join a job whose ranks can already reach each other, as through MPI or a key-value store.
 *
 * The ranks exchange their addresses through @all_gather, so they need no rendezvous. This thread
 * calls it a few times before the join returns, with @user and the same length at every rank. It
 * may block, and must set its own time limit. If it fails, the join gives VB_EPEER.
 *
 * @options must have .rank and .ranks, and no .rendezvous. Otherwise as vb_group_join(). Since 1.1.
 */
VB_API int vb_group_join_with(vb_ctx *ctx, const vb_group_options *options,
                              vb_all_gather_fn *all_gather, void *user, vb_group **group);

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

/**
 * Wait for the earlier operations on all of a group's endpoints, as vb_flush() does for one.
 *
 * It ends a step of sends and VB_QUIET receives, such as a halo exchange. It is not a collective
 * call, and covers neither those nor receives from VB_ANY_RANK. A rank that has closed makes it
 * fail only if an operation with that rank did not succeed. Of @op it reads timeout_ms.
 *
 * It stops at the first failure, and operations with later ranks may then still be open. Since 1.1.
 */
VB_API int vb_group_flush(vb_group *group, const vb_op *op);

/* The color of a rank that joins no part. */
#define VB_NO_PART (-1)

/**
 * Split a group into parts, one for each @color, and store this rank's in @part.
 *
 * This is a collective call of @group, and always blocks. @color is 0 or more, or VB_NO_PART,
 * which stores NULL. The ranks of a part are numbered by @order, and those with the same order by
 * their ranks in @group. Of @op it reads timeout_ms.
 *
 * A part is a group like any other, with endpoints and connections of its own. It can be split
 * again, and may outlast @group. Its collectives and messages never meet another group's.
 * Since 1.1.
 */
VB_API int vb_group_split(vb_group *group, int color, int order, const vb_op *op, vb_group **part);

/**
 * Leave a group: deliver what was sent, close its endpoints, and free it. NULL does nothing.
 *
 * It does not wait for the other ranks to do the same. Its open collectives and receives end with
 * VB_ECANCELED, whether they are async or blocked in other threads. No new call may name the group
 * or its endpoints. Parts that were split from it go on.
 *
 * Returns 0, or as vb_ep_close() a code that says that data may not have been delivered. The group
 * is freed either way.
 * Since 1.1.
 */
VB_API int vb_group_free(vb_group *group);

/**
 * Say why the group's collectives have failed, as after a VB_EV_DONE with a negative status.
 *
 * Returns NULL while they work. The text lasts as long as the group.
 * Since 1.1.
 */
VB_API const char *vb_group_error(const vb_group *group);

#endif
