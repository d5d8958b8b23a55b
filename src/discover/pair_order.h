/* Which pairs of ports are preferred. */
#pragma once

#include "discover/pair.h"

/* The dialled address that is @address, or NULL. */
const union vbi_sockaddr *vbi_find_dialled(const struct vbi_pair_wishes *wishes,
                                           const struct vbi_profile_address *address);

/* Set each pair's tier, drop those that are not worth a try, and sort the rest. */
void vbi_pairs_order(const struct vbi_pair_wishes *wishes, const struct vbi_profile *peer,
                     struct vbi_pairs *pairs);
