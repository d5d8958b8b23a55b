#include "base/objects.h"

#include "base/quota.h"
#include "model/explain.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

struct node *objects[KIND_COUNT];

static struct model_mutex control = MODEL_MUTEX_INITIALIZER;
static uint64_t pinned_bytes;

void control_lock(void)
{
    model_lock(&control);
}

bool control_try_lock(void)
{
    return model_try_lock(&control);
}

void control_unlock(void)
{
    model_unlock(&control);
}

static void forget_parent(void)
{
    memset(objects, 0, sizeof(objects));
    pthread_mutex_init(&control.mutex, NULL);
    pinned_bytes = 0;
    quota_forget();
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, forget_parent);
}

void object_add(struct object *object, enum kind kind, struct context *context)
{
    object->context = context;
    object->owner = model_self;
    quota_assign(object);
    list_add(&objects[kind], &object->node);
}

void object_remove(struct object *object)
{
    object_unpin(object);
    quota_release(object);
    list_remove(&object->node);
}

COLD int refuse_inherited(const char *call)
{
    return model_refuse(EPERM, "%s: this was created before fork(), and only the parent may use it",
                        call);
}

int object_pin(struct object *object, const char *call, uintptr_t address, size_t bytes)
{
    uint64_t limit = model_my_host()->memlock_bytes, page = getpagesize();
    if (limit == MODEL_NO_MEMLOCK || !bytes)
        return 0;
    struct rlimit current;
    if (getrlimit(RLIMIT_MEMLOCK, &current) == 0 && current.rlim_cur < current.rlim_max)
        limit = smaller(limit, current.rlim_cur);

    uint64_t charge = round_up(address % page + bytes, page);
    if (pinned_bytes + charge > limit)
        return model_refuse(limit ? ENOMEM : EPERM,
                            "%s: cannot pin %" PRIu64 " more bytes: %" PRIu64 " of the %" PRIu64
                            " that the memlock limit (`ulimit -l`) allows are in use",
                            call, charge, pinned_bytes, limit);
    pinned_bytes += charge;
    object->pinned_bytes += charge;
    return 0;
}

void object_unpin(struct object *object)
{
    pinned_bytes -= object->pinned_bytes;
    object->pinned_bytes = 0;
}

unsigned objects_explain_leaks(const char *when, const struct context *context)
{
    static const struct {
        const char *name, *cure;
    } kinds[KIND_COUNT] = {
        [KIND_PD] = {"protection domain", "ibv_dealloc_pd"},
        [KIND_MR] = {"memory region", "ibv_dereg_mr"},
        [KIND_MW] = {"memory window", "ibv_dealloc_mw"},
        [KIND_CHANNEL] = {"completion channel", "ibv_destroy_comp_channel"},
        [KIND_CQ] = {"completion queue", "ibv_destroy_cq"},
        [KIND_SRQ] = {"shared receive queue", "ibv_destroy_srq"},
        [KIND_QP] = {"queue pair", "ibv_destroy_qp"},
        [KIND_AH] = {"address handle", "ibv_destroy_ah"},
        [KIND_XRCD] = {"XRC domain", "ibv_close_xrcd"},
    };
    unsigned total = 0;
    for (enum kind kind = KIND_PD; kind < KIND_COUNT; kind++) {
        unsigned count = 0;
        LIST_EACH (struct object, object, objects[kind], node)
            count += context ? object->context == context : !object->context->is_dead;
        if (count)
            model_explain("%s: leaked %u %s%s; see %s", when, count, kinds[kind].name,
                          count == 1 ? "" : "s", kinds[kind].cure);
        total += count;
    }
    return total;
}

__attribute__((destructor)) static void explain_leaks_at_exit(void)
{
    /* Another thread may be in a verb for good, and exit must not wait for it. */
    if (!model_self || !model_explaining() || pthread_mutex_trylock(&control.mutex))
        return;
    objects_explain_leaks("exit", NULL);
    pthread_mutex_unlock(&control.mutex);
}
