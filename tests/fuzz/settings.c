/* The texts of the settings that are lists, and the plan that a benchmark's client sends. */
#include "fuzz.h"

#include "bench/bench.h"
#include "connect/method.h"
#include "connect/port_range.h"
#include "connect/transports.h"
#include "transport/queue_spec.h"

#include <stdio.h>

const struct pattern patterns[] = {{.name = "latency", .sizes = "8"},
                                   {.name = "m-to-n", .sizes = "1:4K", .shape = SHAPE_M_TO_N},
                                   {0}};

static void check_queue(const struct vbi_queue_spec *queue)
{
    CHECK(queue->kind == 'P' || queue->kind == 'S' || queue->kind == 'X');
    CHECK(queue->size >= VBI_QUEUE_SIZE_MIN && queue->size <= VBI_QUEUE_SIZE_MAX);
    CHECK(queue->num >= 2 && queue->num <= VBI_QUEUE_NUM_MAX && queue->low < queue->num);
    CHECK(queue->credits && queue->credits <= queue->num && queue->win);
}

static void try_queues(const char *text)
{
    struct vbi_queues queues, again;
    int rc = vbi_queues_parse(text, &queues);
    if (rc < 0) {
        CHECK(rc == VB_EINVAL && failed_as(rc, "queues"));
        return;
    }
    char written[VBI_QUEUES_TEXT_MAX];
    CHECK(queues.count && queues.count <= VBI_QUEUES_MAX);
    CHECK(vbi_queues_parse(vbi_queues_text(&queues, written), &again) == 0);
    CHECK(again.count == queues.count);
    for (unsigned i = 0; i < queues.count; i++) {
        struct vbi_queue_spec *queue = &queues.at[i], *twin = &again.at[i];
        check_queue(queue);
        CHECK(!i ||
              (queue->size > queue[-1].size && (queue->kind == 'X') == (queue[-1].kind == 'X')));
        CHECK(queue->kind == twin->kind && queue->size == twin->size && queue->num == twin->num &&
              queue->low == twin->low && queue->credits == twin->credits &&
              queue->win == twin->win && queue->rsv == twin->rsv);
        vbi_queue_make_private(twin);
        check_queue(twin);
    }
}

static void try_methods(const char *text, bool has_xrc)
{
    struct vbi_methods methods = {.is_excluded[VBI_UDCM] = has_xrc};
    int rc = vbi_methods_narrow(&methods, text, has_xrc);
    if (rc < 0) {
        CHECK(rc == VB_EINVAL && failed_as(rc, "methods"));
        return;
    }
    CHECK(!has_xrc || methods.is_excluded[VBI_UDCM]); /* Narrowing never brings one back. */
    unsigned usable = 0;
    for (int id = 0; id < VBI_METHODS; id++) {
        bool has_priority = vbi_method_priority(&methods, id, false, has_xrc);
        CHECK(has_priority != methods.is_excluded[id]);
        usable += has_priority;
    }
    CHECK(usable);
    struct vbi_methods twice = methods;
    CHECK(vbi_methods_narrow(&twice, text, has_xrc) == 0);
    CHECK(memcmp(&twice, &methods, sizeof methods) == 0);
}

static void try_transports(const char *text)
{
    int set = vbi_transports_parse(text);
    if (set < 0)
        CHECK(set == VB_EINVAL && failed_as(set, "transports"));
    else
        CHECK(set && set <= VBI_HAS_ALL && vbi_transports_parse(vbi_transports_text(set)) == set);
}

static void try_port_range(const char *text)
{
    struct vbi_port_range range;
    int rc = vbi_port_range_parse(text, &range);
    if (rc < 0)
        CHECK(rc == VB_EINVAL && failed_as(rc, "setting"));
    else
        CHECK(range.first <= range.last && (range.first || !range.last));
}

static void try_plan(char *text)
{
    static struct plan plan, again;
    char complaint[8192] = "";
    FILE *terminal = stderr;
    stderr = fmemopen(complaint, sizeof complaint - 1, "w");
    bool is_taken = plan_read(&plan, text) && plan_complete(&plan, 4);
    fclose(stderr);
    stderr = terminal;
    CHECK(is_taken == !*complaint);
    for (char *rest = complaint; rest;)
        CHECK(is_plain(strsep(&rest, "\n")));
    if (!is_taken)
        return;
    CHECK(plan.pattern->name && plan.time_ms && plan.senders < 4);
    CHECK(plan.size_count && plan.size_count <= PLAN_MAX_SIZES);
    for (unsigned i = 0; i < plan.size_count; i++)
        CHECK(plan.sizes[i] <= 1 << 30);
    CHECK(plan_read(&again, plan.text) && plan_complete(&again, 4));
    CHECK(again.pattern == plan.pattern && again.size_count == plan.size_count);
    CHECK(memcmp(again.sizes, plan.sizes, plan.size_count * sizeof *plan.sizes) == 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t len)
{
    char *text = input_text(bytes, len);
    try_queues(text);
    try_methods(text, false);
    try_methods(text, true);
    try_transports(text);
    try_port_range(text);
    try_plan(text);
    free(text);
    return 0;
}
