/* Views: this process's mappings of the files that back its peers' regions. */
#ifndef FABRIC_MEMORY_VIEWS_H
#define FABRIC_MEMORY_VIEWS_H

#include "memory/transfer.h"
#include "shared/shared.h"

struct view {
    uint64_t serial;
    char *base; /* NULL if the file cannot be mapped */
};

extern struct view *_Atomic views[MAX_FILES];

struct view *view_create(uint32_t file);

/* A pointer to @place that is valid until this remote access ends, or NULL if there is none. */
static inline char *view_of(const struct place *place)
{
    if (place->owner == model_self)
        return (char *)place->address;
    if (!place->file)
        return NULL;
    struct view *view = views[place->file];
    if (UNLIKELY(!view || view->serial != READ_ONCE(shared->files[place->file].serial)))
        view = view_create(place->file);
    return view && view->base ? view->base + place->file_offset : NULL;
}

/* Unmap the files that their owners have withdrawn, and those of dead owners. */
void views_collect(void);

void views_after_fork(void);

#endif
