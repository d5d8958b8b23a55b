#include "discover/arena.h"

#include <stdarg.h>

struct vbi_arena_block {
    struct vbi_arena_block *next;
    max_align_t bytes[];
};

void *vbi_arena_alloc(struct vbi_arena *arena, size_t size)
{
    struct vbi_arena_block *block = calloc(1, sizeof *block + size);
    if (!block) {
        arena->exhausted = true;
        return NULL;
    }
    block->next = arena->blocks;
    arena->blocks = block;
    return block->bytes;
}

void *vbi_arena_copy(struct vbi_arena *arena, const void *bytes, size_t size)
{
    void *copy = vbi_arena_alloc(arena, size);
    return copy ? memcpy(copy, bytes, size) : NULL;
}

const char *vbi_arena_text(struct vbi_arena *arena, const char *format, ...)
{
    char text[VBI_ERROR_MAX];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    const char *copy = vbi_arena_copy(arena, text, strlen(text) + 1);
    return copy ? copy : "";
}

void vbi_arena_free(struct vbi_arena *arena)
{
    while (arena->blocks) {
        struct vbi_arena_block *block = arena->blocks;
        arena->blocks = block->next;
        free(block);
    }
}

/* The links are copied as bytes, since their types differ from list to list. */
void vbi_chain(void *list, const void *record)
{
    for (void *next; memcpy(&next, list, sizeof next), next;)
        list = next;
    memcpy(list, &record, sizeof record);
}
