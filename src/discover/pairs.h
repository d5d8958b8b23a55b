/*
 * The route chooser: which of this host's ports may reach which of a peer's, best first.
 * vb_resolve() and every connection method take their routes from it.
 *
 * pairs.c finds the pairs, and pair_order.c puts them in order.
 */
#pragma once

#include "discover/pair.h"

/* The calling thread's, with a local rank of 0. */
struct vbi_locality vbi_locality_here(void);

/* Free @pairs->at afterwards, whatever the result. */
int vbi_pairs_choose(const struct vbi_pair_wishes *wishes, const struct vbi_profile *peer,
                     struct vbi_pairs *pairs);

/* Whether @pair may well be silent. A subnet manager says at once if there is no path. */
bool vbi_pair_is_doubtful(const vb_host *host, const struct vbi_pair *pair);

/* The two ends of @pair. The caller sets the card of @from. */
void vbi_pair_name_ends(const struct vbi_pair *pair, const struct vbi_path_settings *settings,
                        struct vbi_port_name *from, struct vbi_port_name *to);
