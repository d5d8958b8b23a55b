#include "base/quota.h"

#include "model/explain.h"

#include <errno.h>

enum {
    MAX_QP = 1 << 17,
    MAX_SRQ = 1 << 16,
    MAX_CQ = 1 << 17,
    MAX_MR = 1 << 19,
    MAX_MW = 1 << 18,
    MAX_PD = 1 << 18,
    MAX_AH = 1 << 20
};

/* One card can reach all its limits at once. */
_Static_assert(MAX_QP + MAX_SRQ + FIRST_RECORD < 1 << QP_INDEX_BITS, "XRC SRQs take QP records");
_Static_assert(MAX_MR + MAX_MW + FIRST_RECORD < 1 << KEY_INDEX_BITS, "both take keys");
_Static_assert((int)KIND_COUNT <= (int)USAGE_KINDS, "a usage record counts each kind");

static const struct {
    const char *attribute, *things;
    uint32_t limit;
    unsigned feature;
} kinds[KIND_COUNT] = {
    [KIND_PD] = {"max_pd", "protection domains", MAX_PD, 0},
    [KIND_MR] = {"max_mr", "memory regions", MAX_MR, 0},
    [KIND_MW] = {"max_mw", "memory windows", MAX_MW, MODEL_WINDOWS},
    [KIND_CQ] = {"max_cq", "completion queues", MAX_CQ, 0},
    [KIND_SRQ] = {"max_srq", "shared receive queues", MAX_SRQ, MODEL_SRQ},
    [KIND_QP] = {"max_qp", "queue pairs", MAX_QP, 0},
    [KIND_AH] = {"max_ah", "address handles", MAX_AH, MODEL_UD},
};

static _Atomic uint32_t *reserved;

uint32_t quota_limit(const struct model_device *device, enum kind kind)
{
    if (device->without & kinds[kind].feature || (kind == KIND_AH && device->is_iwarp))
        return 0;
    return kind == KIND_QP ? smaller(device->max_qp, MAX_QP) : kinds[kind].limit;
}

/* Never 0. What was made before a card was unplugged does not count when it is back. */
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
        /* The record may have changed hands meanwhile. */
        if (count && model_alive(user) && usage->card == card && usage->user == user)
            sum += count;
    }
    return sum;
}

static struct usage *open_usage(const struct context *context)
{
    uint32_t index = table_claim(TABLE_USAGES, 1);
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
    /* Two that want the last one may both step back, and then try again. */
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
                                "%s: %s has its %s of %u %s, counted over all processes; "
                                "destroy some",
                                call, context->device->name, kinds[kind].attribute, limit,
                                kinds[kind].things);
    }
}

void quota_cancel(void)
{
    if (reserved)
        --*reserved;
    reserved = NULL;
}

void quota_assign(struct object *object)
{
    object->count = reserved;
    reserved = NULL;
}

void quota_release(struct object *object)
{
    if (object->count && object->context->usage)
        --*object->count;
}

void quota_close(struct context *context)
{
    if (!context->usage)
        return;
    context->usage->card = 0;
    table_release(TABLE_USAGES, context->usage - shared->usages);
    context->usage = NULL;
}

void quota_forget(void)
{
    reserved = NULL;
}
