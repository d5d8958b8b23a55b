#include "shared/objects.h"

#include "model/explain.h"
#include "model/fabric.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

enum {
    MAX_QP = 1 << 17,
    MAX_SRQ = 1 << 16,
    MAX_CQ = 1 << 17,
    MAX_MR = 1 << 19,
    MAX_MW = 1 << 18,
    MAX_PD = 1 << 18,
    MAX_AH = 1 << 20
};

struct node *objects[KIND_COUNT];

static struct mutex control = MUTEX_INITIALIZER;
static uint64_t pinned_bytes;

static _Atomic uint32_t *reserved; /* by quota_reserve(), for the next object_add() */

void control_lock(void)
{
    mutex_lock(&control);
}

bool control_try_lock(void)
{
    return mutex_try_lock(&control);
}

void control_unlock(void)
{
    mutex_unlock(&control);
}

static void after_fork(void)
{
    memset(objects, 0, sizeof(objects));
    pthread_mutex_init(&control.mutex, NULL);
    pinned_bytes = 0;
    reserved = NULL;
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, after_fork);
}

void object_add(struct object *object, enum kind kind, struct context *context)
{
    object->context = context;
    object->owner = model_self;
    object->count = reserved;
    reserved = NULL;
    list_add(&objects[kind], &object->node);
}

void object_remove(struct object *object)
{
    object_unpin(object);
    if (object->count && object->context->usage)
        --*object->count;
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
        limit = min_u64(limit, current.rlim_cur);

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

/* One card can reach all its limits at once. */
_Static_assert(MAX_QP + MAX_SRQ + FIRST_RECORD < 1 << QP_INDEX_BITS, "XRC SRQs take QP records");
_Static_assert(MAX_MR + MAX_MW + FIRST_RECORD < 1 << KEY_INDEX_BITS, "both take keys");
_Static_assert((int)KIND_COUNT <= (int)USAGE_KINDS, "a usage record counts each kind");

static const struct {
    const char *name, *destroyer, *attribute;
    uint32_t limit;
    unsigned feature;
} kinds[KIND_COUNT] = {
    [KIND_PD] = {"protection domain", "ibv_dealloc_pd", "max_pd", MAX_PD, 0},
    [KIND_MR] = {"memory region", "ibv_dereg_mr", "max_mr", MAX_MR, 0},
    [KIND_MW] = {"memory window", "ibv_dealloc_mw", "max_mw", MAX_MW, MODEL_WINDOWS},
    [KIND_CHANNEL] = {"completion channel", "ibv_destroy_comp_channel", NULL, 0, 0},
    [KIND_CQ] = {"completion queue", "ibv_destroy_cq", "max_cq", MAX_CQ, 0},
    [KIND_SRQ] = {"shared receive queue", "ibv_destroy_srq", "max_srq", MAX_SRQ, MODEL_SRQ},
    [KIND_QP] = {"queue pair", "ibv_destroy_qp", "max_qp", MAX_QP, 0},
    [KIND_AH] = {"address handle", "ibv_destroy_ah", "max_ah", MAX_AH, MODEL_UD},
    [KIND_XRCD] = {"XRC domain", "ibv_close_xrcd", NULL, 0, 0},
};

uint32_t quota_limit(const struct model_device *device, enum kind kind)
{
    if (device->without & kinds[kind].feature || (kind == KIND_AH && device->is_iwarp))
        return 0;
    return kind == KIND_QP ? min_u64(device->max_qp, MAX_QP) : kinds[kind].limit;
}

/* Identifies the card since it was last plugged in, so older objects do not count. Never 0. */
static uint64_t card_of(const struct context *context)
{
    return (uint64_t)context->transitions << 32 | (context->device->index + 1U);
}

static uint64_t total(uint64_t card, enum kind kind)
{
    uint64_t sum = 0;
    TABLE_EACH (usage, usages, TABLE_USAGES) {
        model_id user = usage->user;
        uint32_t count = usage->card == card ? usage->counts[kind] : 0;
        /* Check again, because another process may have reused the record meanwhile. */
        if (count && model_alive(user) && usage->card == card && usage->user == user)
            sum += count;
    }
    return sum;
}

static void clear_usage(void *record)
{
    ((struct usage *)record)->card = 0;
}

static struct usage *open_usage(const struct context *context)
{
    uint32_t index = table_claim(TABLE_USAGES, 1, (struct reclaim){.clear = clear_usage});
    if (!index)
        return NULL;
    struct usage *usage = &shared->usages[index];
    for (size_t i = 0; i < COUNT_OF(usage->counts); i++)
        usage->counts[i] = 0;
    usage->user = model_self;
    usage->card = card_of(context);
    return usage;
}

int quota_reserve(const char *call, struct context *context, enum kind kind)
{
    uint32_t limit = quota_limit(context->device, kind);
    if (!limit)
        return 0; /* the caller says what the card lacks */
    if (!context->usage && !(context->usage = open_usage(context)))
        return model_refuse(ENOMEM, "%s: too many devices are open, or no room is left under %s",
                            call, model_directory());
    /* Count first, then check. If two processes race for the last one, both may undo and retry. */
    _Atomic uint32_t *count = &context->usage->counts[kind];
    for (unsigned turn = 0;; back_off(turn++)) {
        ++*count;
        if (total(card_of(context), kind) <= limit) {
            reserved = count;
            return 0;
        }
        --*count;
        if (total(card_of(context), kind) >= limit)
            return model_refuse(ENOMEM,
                                "%s: %s has its %s of %u %ss, counted over all processes; "
                                "destroy some",
                                call, context->device->name, kinds[kind].attribute, limit,
                                kinds[kind].name);
    }
}

void quota_cancel(void)
{
    if (reserved)
        --*reserved;
    reserved = NULL;
}

void quota_close(struct context *context)
{
    if (!context->usage)
        return;
    context->usage->card = 0;
    table_release(TABLE_USAGES, context->usage - shared->usages);
    context->usage = NULL;
}

unsigned objects_explain_leaks(const char *when, const struct context *context)
{
    unsigned total = 0;
    for (enum kind kind = KIND_PD; kind < KIND_COUNT; kind++) {
        unsigned count = 0;
        LIST_EACH (struct object, object, objects[kind], node)
            count += context ? object->context == context : !object->context->is_dead;
        if (count)
            model_explain("%s: leaked %u %s%s; see %s", when, count, kinds[kind].name,
                          count == 1 ? "" : "s", kinds[kind].destroyer);
        total += count;
    }
    return total;
}

__attribute__((destructor)) static void explain_leaks_at_exit(void)
{
    /* Another thread may be blocked in a verb for ever, and exit must not wait for it. */
    if (!model_self || !model_explaining() || pthread_mutex_trylock(&control.mutex))
        return;
    objects_explain_leaks("exit", NULL);
    pthread_mutex_unlock(&control.mutex);
}
