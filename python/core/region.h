/*
 * Registered memory, and the table in which an operation finds the region that holds its buffer.
 *
 * A region outlives its Python object while an operation has a buffer in it, and its bytes outlive
 * the registration while a view may refer to them.
 */
#pragma once

#include "buffer.h"
#include "handle.h"

/* The regions of contexts that share their devices. */
struct domain {
    unsigned refs;
    unsigned contexts;       /* that the library has yet to close */
    struct region **regions; /* references, in order of address */
    size_t count, room;
    size_t longest;
    unsigned unwanted; /* regions whose object is gone, but which were in use */
};

struct region {
    unsigned refs;
    unsigned users; /* operations */
    vb_mem *mem;    /* NULL once it is deregistered */
    char *base;
    size_t len;
    struct domain *domain; /* whatever refers to the region keeps a context of this alive */
    struct handle *owner;  /* its Python object, until that is dropped */
    bool is_device;
    bool is_being_freed;
    bool was_exported; /* NumPy may keep the address, with a reference to the owner alone */

    /* Its bytes are one of these. */
    struct buffer source;
    bool is_mapped;
    LIST_ENTRY(region) mapped_node;
};

bool region_init(void);

/* A reference to @domain, or for NULL to a new one. */
struct domain *domain_hold(struct domain *domain);
void domain_drop(struct domain *domain);

void domain_join(struct domain *domain);

/* If that was its last context, the regions are gone, and their objects enter @state. */
void domain_leave(struct domain *domain, enum handle_state state);

/* Deregister the unwanted regions that are no longer in use. This keeps any exception. */
void domain_sweep(struct domain *domain);

struct region *region_new(struct domain *domain);
void region_drop(struct region *region);

/* Enter it in the table, once it has its `mem`, `base` and `len`. */
bool region_add(struct region *region, bool is_mapped);

/* Deregister it. While it is in use this gives VB_EBUSY, with no exception. */
int region_deregister(struct region *region);

/* Set the `region` of a held @buffer, if one holds it. Device memory must be in one. */
bool region_use(struct domain *domain, struct buffer *buffer);
void region_end_use(struct buffer *buffer);
