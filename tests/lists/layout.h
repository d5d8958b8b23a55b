/* Lists that scatter one buffer over another, and the check that they did. */
#ifndef LISTS_LAYOUT_H
#define LISTS_LAYOUT_H

#include "support/support.h"

struct layout {
    vb_piece *pieces;
    size_t count, bytes;
};

/*
 * Cut the @bytes at @local into pieces of @shortest to @longest bytes, and give them the first
 * @bytes of the peer's region in a random order. Free the pieces afterwards.
 */
struct layout shuffled(uint8_t *local, size_t bytes, size_t shortest, size_t longest);

/* Check that each piece holds what the copy of the peer's region at @remote has at its offset. */
void expect_equal(const struct layout *layout, const uint8_t *remote);

#endif
