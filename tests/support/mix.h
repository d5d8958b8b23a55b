/*
 * A seeded random mix of every operation on one endpoint, checked byte for byte against a model.
 *
 * Both ends run one. The length and bytes of a message follow from its sender's seed and its
 * number. Each end alone writes a region of the other's, and keeps a copy of what it must hold.
 */
#ifndef SUPPORT_MIX_H
#define SUPPORT_MIX_H

#include "support/ends.h"

struct mix;

/* Becomes @ep's user pointer. Both ends must agree on @max_bytes. */
struct mix *mix_start(vb_ctx *ctx, vb_ep *ep, uint64_t seed, size_t max_bytes);

/* Between polls: start a few operations. */
void mix_step(struct mix *mix);

/* Take an event whose ep_user is a mix. */
void mix_handle(const vb_event *event);

/* Step, poll and handle the events once, for a context that has only this mix. */
void mix_poll(struct mix *mix);

/* Operations that have succeeded and been checked. */
uint64_t mix_progress(const struct mix *mix);

/* Start no more, check the whole region, and tell the peer, which then does the same. */
void mix_stop(struct mix *mix);

/* Whether both ends have stopped, or the endpoint has failed; and each operation has its outcome.
 */
bool mix_is_over(const struct mix *mix);

/* Close the endpoint and free @mix. Gives 0, or the failure, and then its cause in @cause. */
int mix_close(struct mix *mix, char cause[256]);

/* Run the mix to its end, which must be a success. Then close its context and free it. */
void mix_finish(struct mix *mix);

#endif
