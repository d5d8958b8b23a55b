/* Checks that collectives and reductions share. The library sees only addresses and one length. */
#pragma once

#include "group.h"
#include "operation.h"

static inline const struct group *group_of(const struct operation *op)
{
    return (const struct group *)op->handle;
}

/* Check that `data` and `out` of @op hold the same type, unless one is plain bytes. */
bool collective_check_types(const struct operation *op);

/* Check that `data` and `out` have the same length, given how many pieces each holds. */
bool collective_check_lengths(const struct operation *op, size_t data_pieces, size_t out_pieces);

/* Check that none of the @pieces of @buffer would end within an element. */
bool collective_check_whole_elements(const struct buffer *buffer, size_t pieces);

#define COLLECTIVE(name) OPERATION(name, .prepare = prepare_##name, .submit = submit_##name)
#define COLLECTIVE_METHODS(method, name, positional, named, doc) \
    METHODS_(method, name, positional, named, ", *" named ", timeout=None", doc)
