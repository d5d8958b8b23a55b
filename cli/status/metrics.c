/* `verbena status --prometheus`: the text format, as node_exporter's textfile collector reads it.
 */
#include "status/status.h"

#include <stdarg.h>

/* One metric. A repeated series would spoil the whole file, and programs choose what they report.
 */
struct family {
    const char *name, *help;
    json_t *printed; /* the labels of each series so far, as keys */
    char labels[8192];
    size_t len;
};

/* Texts are printable ASCII, and too short to fill the labels even if all is escaped. */
__attribute__((format(printf, 3, 4))) static void label(struct family *family, const char *name,
                                                        const char *format, ...)
{
    char value[600], *at = family->labels + family->len;
    va_list args;
    va_start(args, format);
    vsnprintf(value, sizeof value, format, args);
    va_end(args);
    at += sprintf(at, "%s%s=\"", family->len ? "," : "", name);
    for (const char *from = value; *from; *at++ = *from++)
        if (*from == '"' || *from == '\\')
            *at++ = '\\';
    family->len = stpcpy(at, "\"") - family->labels;
}

static void label_context(struct family *family, const vb_status *context)
{
    label(family, "pid", "%d", context->pid);
    label(family, "program", "%s", context->program);
    label(family, "context", "%u", context->context);
}

static void label_endpoint(struct family *family, const vb_status *context, const vb_ep_info *ep)
{
    label_context(family, context);
    label(family, "endpoint", "%" PRIu64, ep->id);
    label(family, "peer", "%s", ep->peer);
    label(family, "transport", "%s", ep->transport);
}

/* Print a series with the labels that have been given, and forget those. */
__attribute__((format(printf, 2, 3))) static void sample(struct family *family, const char *format,
                                                         ...)
{
    family->len = 0;
    if (json_object_get(family->printed, family->labels))
        return;
    if (!json_object_size(family->printed))
        printf("# HELP verbena_%s %s\n# TYPE verbena_%s %s\n", family->name, family->help,
               family->name, strstr(family->name, "_total") ? "counter" : "gauge");
    json_object_set_new(family->printed, family->labels, json_null());
    printf("verbena_%s{%s} ", family->name, family->labels);
    va_list args;
    va_start(args, format);
    vprintf(format, args);
    va_end(args);
    putchar('\n');
}

static void begin(struct family *family, const char *name, const char *help)
{
    family->name = name;
    family->help = help;
    json_object_clear(family->printed);
}

#define EACH_CONTEXT(context, list) \
    for (const vb_status *(context) = (list); context; (context) = (context)->next)

/* The ids in an incomplete report are not the endpoints' own, so they would start new series. */
#define EACH_ENDPOINT(ep, context, list)                                                    \
    EACH_CONTEXT (context, list)                                                            \
        for (const vb_ep_info *const *(ep) = (context)->endpoints;                          \
             !(context)->status && (ep) < (context)->endpoints + (context)->endpoint_count; \
             (ep)++)

static void print_contexts(struct family *family, const vb_status *list)
{
    begin(family, "up", "Whether the context answered in full.");
    EACH_CONTEXT (context, list) {
        label_context(family, context);
        sample(family, "%d", !context->status);
    }
    begin(family, "software_fabric", "Whether the context runs on the software fabric.");
    EACH_CONTEXT (context, list) {
        if (!context->settings)
            continue;
        label_context(family, context);
        sample(family, "%d", status_on_fabric(context));
    }
    begin(family, "blocked_call_seconds", "How long a call has been blocked.");
    EACH_CONTEXT (context, list) {
        for (const vb_blocked_call *call = context->calls; call; call = call->next) {
            label_context(family, context);
            label(family, "thread", "%d", call->thread_id);
            label(family, "call", "%s", call->name);
            label(family, "peer", "%s", call->ep ? call->ep->peer : "");
            label(family, "reason", "%s", call->reason);
            sample(family, "%.3f", (double)call->waited_ns / 1e9);
        }
    }
}

static void print_endpoints(struct family *family, const vb_status *list)
{
    begin(family, "endpoint_state", "Always 1. The label gives the state of the endpoint.");
    EACH_ENDPOINT (ep, context, list) {
        label_endpoint(family, context, *ep);
        label(family, "state", "%s", (*ep)->state);
        sample(family, "1");
    }
    for (const struct status_number *number = status_numbers; number->key; number++) {
        char name[64];
        snprintf(name, sizeof name, "endpoint_%s", number->metric);
        begin(family, name, number->help);
        EACH_ENDPOINT (ep, context, list) {
            uint64_t value;
            status_read_number(context, *ep, number, &value);
            label_endpoint(family, context, *ep);
            sample(family, "%" PRIu64, value);
        }
    }
    begin(family, "rail_bytes_total", "What this end has sent, put or fetched on a rail.");
    EACH_ENDPOINT (ep, context, list) {
        for (const vb_rail *rail = status_rails(*ep); rail; rail = rail->next) {
            label_endpoint(family, context, *ep);
            label(family, "device", "%s", rail->device);
            label(family, "port", "%u", rail->port);
            label(family, "peer_gid", "%s", report_gid(rail->peer_gid).text);
            sample(family, "%" PRIu64, rail->bytes);
        }
    }
}

int status_print_metrics(const vb_status *list)
{
    struct family family = {.printed = json_object()};
    if (!family.printed)
        return cli_fail("out of memory");
    size_t count = 0;
    EACH_CONTEXT (context, list)
        count++;
    printf("# HELP verbena_contexts Contexts that were found.\n"
           "# TYPE verbena_contexts gauge\nverbena_contexts %zu\n",
           count);
    print_contexts(&family, list);
    print_endpoints(&family, list);
    json_decref(family.printed);
    return CLI_OK;
}
