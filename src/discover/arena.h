/* Memory for a result that has many small parts and is freed at once. All zeros is empty. */
#pragma once

#include "base/error.h"

struct vbi_arena {
    struct vbi_arena_block *blocks;
    bool exhausted; /* something could not be allocated, so the result is not to be used */
};

/* Zeroed memory, or NULL. */
void *vbi_arena_alloc(struct vbi_arena *arena, size_t size);
void *vbi_arena_copy(struct vbi_arena *arena, const void *bytes, size_t size);

/* These give "" when memory runs out, so that callers need only test `exhausted`, once. */
VBI_PRINTF(2, 3) const char *vbi_arena_text(struct vbi_arena *arena, const char *format, ...);

void vbi_arena_free(struct vbi_arena *arena);

/* Append to a list that its readers see as constant. Each record starts with its `next`. */
void vbi_chain(void *list, const void *record);
