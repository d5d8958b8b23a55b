/* What all verbs objects have in common, and the lock for creating and destroying them. */
#ifndef FABRIC_SHARED_OBJECTS_H
#define FABRIC_SHARED_OBJECTS_H

#include "base/list.h"
#include "shared/shared.h"

enum kind {
    KIND_CONTEXT,
    KIND_PD,
    KIND_MR,
    KIND_MW,
    KIND_CHANNEL,
    KIND_CQ,
    KIND_SRQ,
    KIND_QP,
    KIND_AH,
    KIND_XRCD,
    KIND_COUNT
};

struct object {
    struct node node;
    struct context *context;
    model_id owner; /* not this process, after a fork */
    unsigned users; /* objects that must be destroyed first */
    uint32_t async_events_taken;
    uint64_t pinned_bytes;
    _Atomic uint32_t *count; /* in its context's usage; NULL if it is not counted */
};

struct context {
    struct object object;
    const struct model_device *device;
    uint32_t transitions; /* the device's, when it was opened */
    bool is_dead;         /* removed or closed, and its objects stopped */
    struct {
        uint32_t transitions, gid_moves;
    } seen[MODEL_MAX_DEVICE_PORTS];
    struct usage *usage; /* NULL before its first object, and once it is closed */
    struct event *events;
    struct verbs_context verbs;
};

struct pd {
    struct ibv_pd ibv;
    struct object object;
    uint64_t id;
};

struct xrcd {
    struct ibv_xrcd ibv;
    struct object object;
    uint64_t id;
    int fd;                      /* keeps the file's inode number from being used again */
    struct reference *reference; /* NULL for a private domain */
};

struct ah {
    struct ibv_ah ibv;
    struct object object;
    struct ibv_ah_attr address;
    uint64_t id;
};

static inline struct context *context_of(struct ibv_context *context)
{
    return CONTAINER_OF(context, struct context, verbs.context);
}

/*
 * The lock for creating, changing and destroying; no call on the data path takes it. Order: this,
 * a queue pair's, a completion queue's, a receive queue's.
 */
void control_lock(void);
bool control_try_lock(void);
void control_unlock(void);

/* This process's objects. The rest of this file needs the control lock. */
extern struct node *objects[KIND_COUNT];

#define OBJECTS_EACH(type, item, kind) LIST_EACH (type, item, objects[kind], object.node)

void object_add(struct object *object, enum kind kind, struct context *context);

/* Also releases its pinned bytes and its quota. */
void object_remove(struct object *object);

static inline bool object_is_inherited(const struct object *object)
{
    return object->owner != model_self;
}

/* Returns EPERM, explained. It needs no lock. */
int refuse_inherited(const char *call);

/* Charge whole pages against the host's memlock limit. Returns 0, or an errno value, explained. */
int object_pin(struct object *object, const char *call, uintptr_t address, size_t bytes);
void object_unpin(struct object *object);

/* Explain which objects of @context, or of any if NULL, still exist. Returns how many. */
unsigned objects_explain_leaks(const char *when, const struct context *context);

/* The most objects of a kind on a card, over all processes; 0 if it has none. Needs no lock. */
uint32_t quota_limit(const struct model_device *device, enum kind kind);

/*
 * Count the object that @call is about to make. Returns 0, or ENOMEM, explained. The next
 * object_add() takes the count over; if there is none, call quota_cancel(). Each context counts in
 * its own shared record, and only living processes are summed, so a death needs no repair.
 */
int quota_reserve(const char *call, struct context *context, enum kind kind);
void quota_cancel(void);

/* Closing a context frees all that it had, as in the kernel. */
void quota_close(struct context *context);

#endif
