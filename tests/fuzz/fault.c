/* The SPEC of `verbena fault`. One that is accepted must name something in the topology. */
#include "fuzz.h"

#include "model/faults.h"
#include "run/derive.h"
#include "run/spec.h"

#include <ctype.h>
#include <stdio.h>

static struct model_topology model;

static void add_host(const char *name, bool has_card)
{
    snprintf(topology_add_host(&model)->name, MODEL_NAME_SIZE, "%s", name);
    if (!has_card)
        return;
    snprintf(topology_add_device(&model)->name, MODEL_NAME_SIZE, "hca0");
    topology_add_port(&model, MODEL_IB);
    topology_add_port(&model, MODEL_ROCE);
}

static bool is_sound(const struct spec *spec)
{
    switch (spec->kind) {
    case SPEC_LOSS:
    case SPEC_DUPLICATE:
    case SPEC_REORDER:
    case SPEC_ACK_LOSS:
        return spec->value <= MODEL_BILLION;
    case SPEC_PORT_DOWN:
    case SPEC_PORT_UP:
        return spec->target < model.port_count;
    case SPEC_GID_MOVE:
        return spec->target < model.port_count && model.ports[spec->target].link == MODEL_ROCE;
    case SPEC_DEVICE_REMOVE:
        return spec->target < model.device_count;
    case SPEC_POWER_OFF:
        return spec->target < model.host_count;
    case SPEC_PARTITION:
        return spec->target < model.host_count && spec->value < model.host_count &&
               spec->target != spec->value;
    case SPEC_FAIL_CALL:
        return spec->target <= MODEL_CALL_COUNT && spec->value;
    default:
        return spec->kind == SPEC_CLEAR;
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t len)
{
    if (!model.host_count) {
        add_host("alpha", true);
        add_host("beta", true);
        add_host("bare", false);
    }
    char *text = input_text(bytes, len);
    struct spec spec;
    bool is_taken = spec_parse(&model, model.hosts, text, &spec);
    CHECK(is_taken == !spec.error[0]);
    CHECK(!is_taken || (is_sound(&spec) && strstr(text, spec_names[spec.kind])));
    for (const char *at = spec.error; *at; at++)
        CHECK(!iscntrl((unsigned char)*at));
    free(text);
    return 0;
}
