#include "api/options.h"

#include "base/settings.h"
#include "discover/path_settings.h"

#define INTAKE_BYTES (64 * VBI_MIB)
enum {
    TIMEOUT_MS = 10000,
    TIMEOUT_MIN_MS = 10,
    TIMEOUT_MAX_MS = 24 * 3600 * 1000,
    SPIN_US = 250,
    /* Below this, two copies cost a card less than the round trip that avoids them. */
    ZERO_COPY_BYTES = 32 * 1024 + 1,
    STRIPE_BYTES = 256 * 1024,
    STRIPE_MIN_BYTES = 4096,
    STRIPE_MAX_BYTES = 16 << 20,
};

static int read_tuning(vb_options *options, struct vbi_tuning *tuning)
{
    VBI_TRY(vbi_setting_quantity(&options->timeout_ms, "VERBENA_TIMEOUT_MS", VBI_UNIT_MS,
                                 TIMEOUT_MIN_MS, TIMEOUT_MAX_MS, TIMEOUT_MS));
    VBI_TRY(vbi_setting_quantity(&options->spin_us, "VERBENA_SPIN_US", VBI_UNIT_US, 0, UINT32_MAX,
                                 SPIN_US));
    VBI_TRY(vbi_setting_quantity(&options->zero_copy_bytes, "VERBENA_ZERO_COPY_BYTES",
                                 VBI_UNIT_BYTES, 256, UINT32_MAX, ZERO_COPY_BYTES));
    VBI_TRY(vbi_setting_quantity(&options->stripe_bytes, "VERBENA_STRIPE_BYTES", VBI_UNIT_BYTES,
                                 STRIPE_MIN_BYTES, STRIPE_MAX_BYTES, STRIPE_BYTES));
    if (!options->intake_bytes)
        options->intake_bytes = INTAKE_BYTES;
    *tuning = (struct vbi_tuning){.timeout_ms = options->timeout_ms,
                                  .spin_us = options->spin_us,
                                  .zero_copy_bytes = options->zero_copy_bytes,
                                  .stripe_bytes = options->stripe_bytes,
                                  .intake_bytes = options->intake_bytes};
    return 0;
}

static uint32_t as_option(int value)
{
    return value == VBI_NOT_SET ? 0 : value ? (uint32_t)value : VB_GIVEN(0);
}

static int read_path(vb_options *options, struct vbi_path_settings *path)
{
    VBI_TRY(vbi_path_settings_read(options, options->timeout_ms, path));
    options->traffic_class = as_option(path->traffic_class);
    options->service_level = as_option(path->service_level);
    options->pkey = path->pkey;
    options->ack_timeout = path->ack_timeout;
    options->mtu = path->mtu;
    options->rails = path->rails;
    return 0;
}

static int read_connecting(vb_options *options, struct vbi_queues *queues,
                           struct vbi_methods *methods)
{
    options->ports = vbi_setting(options->ports, "VERBENA_PORTS");
    options->methods = vbi_setting(options->methods, "VERBENA_METHODS");
    options->queues = vbi_setting(options->queues, "VERBENA_QUEUES");
    if (options->queues)
        VBI_TRY(vbi_queues_parse(options->queues, queues));
    bool has_xrc_queues = options->queues && queues->at[0].kind == 'X';
    VBI_TRY(vbi_methods_narrow(methods, options->methods, has_xrc_queues));
    if (methods->wants_xrc && options->queues && !has_xrc_queues)
        return vbi_fail(
            VB_EINVAL, "methods",
            "xoob is oob with X queues, but the queues are '%.80s'; use oob, or X queues",
            options->queues);
    return 0;
}

/* Shared regions are open only to the transports of the context that made their domain. */
static int read_transports(const vb_options *options, uint8_t *transports)
{
    int wanted = vbi_transports_parse(vbi_setting(options->transports, "VERBENA_TRANSPORTS"));
    VBI_TRY(wanted);
    unsigned shared = options->share ? options->share->agent.transports : VBI_HAS_ALL;
    *transports = (wanted & shared) | (wanted & VBI_HAS_RDMA ? shared & VBI_NO_CARD : 0);
    if (wanted & shared)
        return 0;
    return vbi_fail(VB_EINVAL, "transports",
                    "the transports are %s, but the context in `share` has only %s; ask for some "
                    "of those",
                    vbi_transports_text(wanted), vbi_transports_text(shared));
}

/* Contexts that share their registrations also share the ordering of those. */
static int read_ordering(vb_options *options)
{
    VBI_TRY(vbi_setting_switch(&options->relaxed_ordering, "VERBENA_RELAXED_ORDERING"));
    if (!options->share)
        return 0;
    VBI_TRY(vbi_ctx_check(options->share, "vb_open()"));
    options->relaxed_ordering = options->share->options->relaxed_ordering;
    return 0;
}

int vbi_options_read(const vb_options *given, struct vbi_options *options)
{
    vb_options *in_force = &options->in_force;
    *options = (struct vbi_options){0};
    VBI_TRY(VBI_READ_OPTIONS(in_force, given, VB_PAUSED, vb_options));
    in_force->size = sizeof *in_force;
    if (in_force->reserved)
        return vbi_fail(VB_EINVAL, "options", "vb_options.reserved must be 0");
    VBI_TRY(read_tuning(in_force, &options->tuning));
    VBI_TRY(read_path(in_force, &options->tuning.path));
    VBI_TRY(read_connecting(in_force, &options->queues, &options->agent.methods));
    in_force->tcp_ports = vbi_setting(in_force->tcp_ports, "VERBENA_TCP_PORTS");
    VBI_TRY(vbi_port_range_parse(in_force->tcp_ports, &options->agent.tcp_ports));
    VBI_TRY(read_ordering(in_force));
    return read_transports(in_force, &options->agent.transports);
}

static size_t bytes_of(const char *text)
{
    return text ? strlen(text) + 1 : 0;
}

static const char *copy_text(const char *text, char **room)
{
    if (!text)
        return NULL;
    const char *copy = *room;
    *room = mempcpy(*room, text, bytes_of(text));
    return copy;
}

vb_options *vbi_options_copy(const vb_options *options)
{
    vb_options *copy = malloc(sizeof *copy + bytes_of(options->ports) + bytes_of(options->methods) +
                              bytes_of(options->queues) + bytes_of(options->transports) +
                              bytes_of(options->tcp_ports));
    if (!copy)
        return NULL;
    char *room = (char *)(copy + 1);
    *copy = *options;
    copy->share = NULL; /* That context may close first. */
    copy->ports = copy_text(options->ports, &room);
    copy->methods = copy_text(options->methods, &room);
    copy->queues = copy_text(options->queues, &room);
    copy->transports = copy_text(options->transports, &room);
    copy->tcp_ports = copy_text(options->tcp_ports, &room);
    return copy;
}

int vb_ctx_query(vb_ctx *ctx, const vb_options **options)
{
    VBI_TRY(vbi_ctx_check(options ? ctx : NULL, "vb_ctx_query()"));
    *options = ctx->options;
    return 0;
}
