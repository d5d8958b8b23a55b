/*
 * Verbena: operations of a whole group. Include <verbena.h>.
 *
 * Every rank makes the same calls in the same order, with the same root and length. Each call
 * blocks until this rank's part is done. Only vb_barrier() implies that the other ranks have
 * entered the call. Collectives never match the messages of vb_send(). While a collective waits, it
 * buffers those messages, so that their senders can continue.
 *
 * Of vb_op they read timeout_ms, and mem: whichever of a call's buffers lie in that region move
 * with no copy. Buffers must not overlap, except where a call says so.
 *
 * With VB_ASYNC a call returns at once, and owns its buffers until its one VB_EV_DONE, which has
 * the call's `user` and no endpoint. VB_QUIET leaves out the event of a success. A group carries
 * out its calls one at a time, in the order in which they were made, so a call that has ended
 * implies those before it. Ranks need not agree on VB_ASYNC. VB_EAGAIN means that the group's
 * `depth` of calls are open or unreported; a VB_EV_WRITABLE follows, whose `user` is the group.
 *
 * After VB_EINTR, leave the buffers as they are and repeat the call with the same arguments, or
 * else free the group. The call goes on from where it was, and the other ranks wait for it
 * meanwhile.
 *
 * If a rank dies, stops responding, times out or makes a different call from the others, the
 * group's collectives fail permanently. The call fails on every rank that is still waiting for
 * another, and so does each later call, with an error that names the rank at fault. After a failure
 * the output is undefined.
 */
#ifndef VERBENA_COLLECTIVE_H
#define VERBENA_COLLECTIVE_H

#include <sys/uio.h>
#include <verbena/base.h>

/**
 * Wait until every rank has made this call.
 */
VB_API int vb_barrier(vb_group *group, const vb_op *op);

/**
 * Copy the @len bytes at @buf of rank @root to @buf of every other rank.
 */
VB_API int vb_broadcast(vb_group *group, void *buf, size_t len, int root, const vb_op *op);

/**
 * Scatter a piece from one rank to each rank.
 *
 * @all of rank @root holds @len bytes for each rank in order, and each rank receives its piece in
 * @mine. Only the root reads @all. The root's @mine may be its own piece of @all.
 */
VB_API int vb_scatter(vb_group *group, const void *all, void *mine, size_t len, int root,
                      const vb_op *op);

/**
 * Collect a piece from each rank at one rank.
 *
 * The @len bytes at each rank's @mine go, in order of rank, to @all of rank @root. Only the root
 * writes @all. The root's @mine may be its own piece of @all.
 */
VB_API int vb_gather(vb_group *group, const void *mine, void *all, size_t len, int root,
                     const vb_op *op);

/**
 * Collect a piece from each rank at every rank.
 *
 * The @len bytes at each rank's @mine go, in order of rank, to @all of every rank.
 * @mine may be this rank's own piece of @all.
 */
VB_API int vb_all_gather(vb_group *group, const void *mine, void *all, size_t len, const vb_op *op);

/**
 * Send @len bytes to each rank: piece j of rank i's @out becomes piece i of rank j's @in.
 */
VB_API int vb_all_to_all(vb_group *group, const void *out, void *in, size_t len, const vb_op *op);

/**
 * Send each rank a buffer of its own length: @out[j] of rank i fills @in[i] of rank j.
 *
 * Both arrays have an entry for each rank, and those two entries must be equally long. A pair whose
 * length is 0 neither communicates nor connects, so M ranks can send to N. Pieces of @out may
 * overlap.
 */
VB_API int vb_all_to_all_varying(vb_group *group, const struct iovec *out, const struct iovec *in,
                                 const vb_op *op);

#endif
