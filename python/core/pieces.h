/* Making a list's pieces from three columns of numbers, with no loop in Python. */
#pragma once

#include "operation.h"

/*
 * Store the pieces in the `scratch` and `count` of @op. @local has offsets into @buffer, and
 * @lengths may be one number for all.
 */
bool pieces_make(struct operation *op, const struct buffer *buffer, PyObject *local,
                 PyObject *remote, PyObject *lengths);
