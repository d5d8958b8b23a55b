#include "transport/queue_spec.h"

#include "base/error.h"
#include "base/quantity.h"

#include <ctype.h>

enum {
    SIZE,
    NUM,
    LOW,
    WIN,
    RSV,
    SD_MAX = WIN,
    INIT,
    LIMIT,
    FIELDS_MAX
};

/* One queue as it was written. */
struct written {
    const char *text;
    int len;
    unsigned number, field_count;
    char kind;
    uint32_t fields[FIELDS_MAX];
};

static const char *field_name(const struct written *queue, unsigned field)
{
    static const char *const private_names[] = {"size", "num", "low", "win", "rsv", NULL, NULL};
    static const char *const shared_names[] = {"size", "num",   "low", "sd_max",
                                               "init", "limit", NULL};
    return (queue->kind == 'P' ? private_names : shared_names)[field];
}

#define refuse(queue, format, ...)                                                      \
    vbi_fail(VB_EINVAL, "queues", "receive queue %u, '%.*s': " format, (queue)->number, \
             VBI_MIN((queue)->len, 80), (queue)->text, __VA_ARGS__)

static int read_fields(struct written *queue)
{
    static const char forms[] =
        "P,size,num[,low[,win[,rsv]]], or S or X with ,size,num[,low[,sd_max[,init[,limit]]]]";
    const char *kind = queue->text, *at = kind + strcspn(kind, ",:");
    queue->kind = vbi_trim(&kind, at - kind) == 1 ? (char)toupper((unsigned char)*kind) : '?';
    if (!strchr("PSX", queue->kind))
        return refuse(queue, "the type must be P, S or X; write %s", forms);
    for (size_t len; *at == ','; at += len) {
        const char *name = field_name(queue, queue->field_count);
        if (!name)
            return refuse(queue, "it has too many fields; write %s", forms);
        bool is_size = queue->field_count == SIZE;
        uint64_t value;
        len = strcspn(++at, ",:");
        if (!vbi_quantity_parse(at, len, is_size ? VBI_UNIT_BYTES : VBI_UNIT_NONE, &value) ||
            value > UINT32_MAX)
            return refuse(queue, "%s must be a whole number%s", name,
                          is_size ? " of bytes, or one like 64K" : "");
        queue->fields[queue->field_count++] = (uint32_t)value;
    }
    if (queue->field_count <= NUM)
        return refuse(queue, "%s is missing; write %s", field_name(queue, queue->field_count),
                      forms);
    return 0;
}

/* Check a field that was given, or supply one that was left out. */
static int settle(struct written *queue, unsigned field, uint32_t min, uint32_t max,
                  uint32_t fallback)
{
    uint32_t *value = &queue->fields[field];
    if (field >= queue->field_count)
        *value = VBI_CLAMP(fallback, min, max);
    if (*value >= min && *value <= max)
        return 0;
    return refuse(queue, "%s is %u, and must be from %u to %u", field_name(queue, field), *value,
                  min, max);
}

static struct vbi_queue_spec shared_queue(char kind, uint32_t size, uint32_t num, uint32_t credits)
{
    return (struct vbi_queue_spec){.kind = kind,
                                   .size = size,
                                   .num = num,
                                   .low = num - num / 4,
                                   .credits = credits,
                                   .win = VBI_MAX(credits / 4, 1),
                                   .rsv = 4};
}

static int settle_private(struct written *queue, struct vbi_queue_spec *spec)
{
    const uint32_t *field = queue->fields, num = field[NUM];
    VBI_TRY(settle(queue, WIN, 1, VBI_QUEUE_NUM_MAX, 2 * (num - field[LOW])));
    VBI_TRY(settle(queue, RSV, 0, VBI_QUEUE_NUM_MAX, 2 * num / field[WIN]));
    *spec =
        (struct vbi_queue_spec){'P', field[SIZE], num, field[LOW], num, field[WIN], field[RSV], 0};
    return 0;
}

/* init and limit are checked and then unused: all buffers are pinned, so all are posted. */
static int settle_shared(struct written *queue, struct vbi_queue_spec *spec)
{
    const uint32_t *field = queue->fields, num = field[NUM];
    VBI_TRY(settle(queue, SD_MAX, 1, VBI_QUEUE_NUM_MAX, field[LOW] / 4));
    VBI_TRY(settle(queue, INIT, 0, num, 0));
    VBI_TRY(settle(queue, LIMIT, 0, num, 0));
    *spec = shared_queue(queue->kind, field[SIZE], num, VBI_MIN(field[SD_MAX], num));
    spec->low = field[LOW];
    return 0;
}

static int parse_queue(struct written *queue, struct vbi_queue_spec *spec)
{
    const uint32_t *field = queue->fields;
    VBI_TRY(read_fields(queue));
    VBI_TRY(settle(queue, SIZE, VBI_QUEUE_SIZE_MIN, VBI_QUEUE_SIZE_MAX, 0));
    VBI_TRY(settle(queue, NUM, 2, VBI_QUEUE_NUM_MAX, 0));
    VBI_TRY(settle(queue, LOW, 0, field[NUM] - 1, field[NUM] - field[NUM] / 4));
    return queue->kind == 'P' ? settle_private(queue, spec) : settle_shared(queue, spec);
}

int vbi_queues_parse(const char *text, struct vbi_queues *queues)
{
    for (*queues = (struct vbi_queues){0};; text++) {
        struct written queue = {text, (int)strcspn(text, ":"), .number = queues->count + 1};
        if (queues->count == VBI_QUEUES_MAX)
            return refuse(&queue, "there can be at most %d queues", VBI_QUEUES_MAX);
        struct vbi_queue_spec *spec = &queues->at[queues->count];
        VBI_TRY(parse_queue(&queue, spec));
        if (queues->count && (spec->kind == 'X') != (spec[-1].kind == 'X'))
            return refuse(&queue, "its type is %c, but X cannot be mixed with P or S", spec->kind);
        if (queues->count && spec->size <= spec[-1].size)
            return refuse(&queue, "size must be above the previous queue's %u", spec[-1].size);
        queues->count++;
        text += queue.len;
        if (!*text)
            return 0;
    }
}

const char *vbi_queues_text(const struct vbi_queues *queues, char text[VBI_QUEUES_TEXT_MAX])
{
    *text = '\0';
    for (unsigned i = 0; i < queues->count; i++) {
        const struct vbi_queue_spec *queue = &queues->at[i];
        vbi_text_add(text, VBI_QUEUES_TEXT_MAX, "%s%c,%u,%u,%u,%u", i ? ":" : "", queue->kind,
                     queue->size, queue->num, queue->low,
                     queue->kind == 'P' ? queue->win : queue->credits);
        if (queue->kind == 'P')
            vbi_text_add(text, VBI_QUEUES_TEXT_MAX, ",%u", queue->rsv);
    }
    return text;
}

static void default_xrc(struct vbi_queues *queues, size_t budget)
{
    /* Here a second queue costs no queue pair, and small buffers serve more peers. */
    static const struct tier {
        size_t budget;
        struct {
            uint32_t size, num, credits;
        } at[2];
    } tiers[] = {
        {16 * VBI_MIB, {{512, 4096, 128}, {16384, 512, 16}}},
        {6 * VBI_MIB, {{512, 2048, 128}, {16384, 256, 16}}},
        {3 * VBI_MIB, {{256, 1024, 128}, {8192, 192, 16}}},
        {3 * VBI_MIB / 2, {{256, 512, 64}, {8192, 96, 8}}},
        {VBI_MIB, {{256, 512, 32}, {4096, 96, 8}}},
        {0, {{256, 128, 16}, {4096, 16, 4}}},
    };
    const struct tier *tier = tiers;
    while (budget < tier->budget)
        tier++;
    *queues = (struct vbi_queues){.count = 2};
    for (unsigned i = 0; i < queues->count; i++)
        queues->at[i] = shared_queue('X', tier->at[i].size, tier->at[i].num, tier->at[i].credits);
}

/*
 * One queue, so that a peer costs one queue pair. The rate of short messages needs many buffers, so
 * where memlock is short they shrink, and a longer eager message takes several.
 */
static void default_rc(struct vbi_queues *queues, size_t budget)
{
    enum {
        HEADER = 56, /* room for that of a fragment, which with the head fills a cache line */
        NUM_MAX = 512,
    };
    static const struct tier {
        size_t budget;
        uint32_t size, num, credits, win, max_eager;
    } tiers[] = {
        {6 * VBI_MIB, 32768 + HEADER, 160, 152, 64, 32768},
        {3 * VBI_MIB, 16384 + HEADER, 160, 152, 64, 32768},
        {3 * VBI_MIB / 2, 8192 + HEADER, 160, 128, 32, 32768},
        {VBI_MIB, 4096 + HEADER, 96, 64, 16, 16384},
        {VBI_MIB / 2, 4096 + HEADER, 48, 40, 16, 16384},
        {0, 4096 + HEADER, 24, 16, 8, 8192},
    };
    const struct tier *tier = tiers;
    while (budget < tier->budget)
        tier++;
    *queues = (struct vbi_queues){.count = 1,
                                  .max_eager = tier->max_eager,
                                  .at = {shared_queue('S', tier->size, tier->num, tier->credits)}};
    queues->at[0].win = tier->win;
    /* Buffers are used in turn, so few stay in the processor's cache. Many senders need more. */
    if (tier == tiers)
        queues->at[0].max_num = VBI_MIN(budget / tier->size, NUM_MAX);
}

void vbi_queues_default_shared(struct vbi_queues *queues, char kind, size_t budget)
{
    (kind == 'X' ? default_xrc : default_rc)(queues, budget);
}

void vbi_queues_default_private(struct vbi_queues *queues, size_t room)
{
    /* Each peer takes a small share of what is left, so that the later ones still fit. */
    enum {
        BUFFER_BYTES = 4096,
        SHARE = 96
    };
    uint32_t num = (uint32_t)VBI_CLAMP(room / SHARE / BUFFER_BYTES, 4, 64);
    *queues = (struct vbi_queues){.count = 1, .at = {shared_queue('S', BUFFER_BYTES, num, num)}};
    vbi_queue_make_private(&queues->at[0]);
}

void vbi_queue_make_private(struct vbi_queue_spec *queue)
{
    uint32_t num = VBI_MAX(queue->credits, 2);
    *queue = (struct vbi_queue_spec){'P', queue->size, num, num - VBI_MAX(num / 4, 1),
                                     num, num / 2,     2,   0};
}
