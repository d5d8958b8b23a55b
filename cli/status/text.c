/* `verbena status` for people. The library has made every text printable. */
#include "status/status.h"

#include <time.h>

static struct report_text bytes_text(uint64_t bytes)
{
    struct report_text result;
    double scaled = (double)bytes / 1024;
    const char *unit = "KMGTPE";
    for (; scaled >= 1024; unit++)
        scaled /= 1024;
    if (bytes < 1024)
        snprintf(result.text, sizeof result.text, "%" PRIu64 " bytes", bytes);
    else
        snprintf(result.text, sizeof result.text, "%.1f %ciB", scaled, *unit);
    return result;
}

static struct report_text span_text(uint64_t ns)
{
    struct report_text result;
    uint64_t seconds = ns / 1000000000;
    if (seconds < 1)
        snprintf(result.text, sizeof result.text, "%" PRIu64 " ms", ns / 1000000);
    else if (seconds < 120)
        snprintf(result.text, sizeof result.text, "%.1f s", (double)ns / 1e9);
    else if (seconds < 7200)
        snprintf(result.text, sizeof result.text, "%" PRIu64 " min", seconds / 60);
    else
        snprintf(result.text, sizeof result.text, "%.1f h", (double)seconds / 3600);
    return result;
}

static void print_call(const vb_status *context, const vb_blocked_call *call)
{
    char since[32] = "";
    struct tm parts;
    if (localtime_r(&(time_t){(time_t)(status_since_ns(context, call) / 1000000000)}, &parts))
        strftime(since, sizeof since, "%F %T", &parts);
    printf("  thread %d is blocked in %s for %s, since %s\n", call->thread_id, call->name,
           span_text(call->waited_ns).text, since);
    if (call->ep)
        printf("    waits for %s (endpoint %" PRIu64 "): %s\n", call->ep->peer, call->ep->id,
               call->text);
    else
        printf("    %s\n", call->text);
}

static void print_counters(const vb_ep_info *ep)
{
    printf("    sent %s, received %s", bytes_text(ep->bytes_sent).text,
           bytes_text(ep->bytes_received).text);
    if (ep->collective_bytes_sent || ep->collective_bytes_received)
        printf("; collectives sent %s, received %s", bytes_text(ep->collective_bytes_sent).text,
               bytes_text(ep->collective_bytes_received).text);
    printf("\n    carried %s, with headers and unfinished transfers\n",
           bytes_text(ep->bytes_carried).text);
    printf("    credits %" PRIu64 " of %" PRIu64 ", window %s of %s\n", ep->credits,
           ep->credits_max, bytes_text(ep->window_bytes).text,
           bytes_text(ep->window_bytes_max).text);
    printf("    open operations %" PRIu64 ", open receives %" PRIu64 ", waiting messages %" PRIu64
           "\n",
           ep->open_operations, ep->open_receives, ep->waiting_messages);
    printf("    retries %" PRIu64 ", connect retries %" PRIu64 ", recoveries %" PRIu64 "\n",
           ep->retries, ep->connect_retries, ep->recoveries);
    for (const vb_rail *rail = status_rails(ep); rail; rail = rail->next)
        printf("    rail %s:%u to GID %s, MTU %u, carried %s\n", rail->device, rail->port,
               report_gid(rail->peer_gid).text, rail->mtu, bytes_text(rail->bytes).text);
}

static void print_endpoint(const vb_status *context, const vb_ep_info *ep)
{
    printf("  endpoint %" PRIu64 " to %s: %s", ep->id, ep->peer, ep->state);
    if (*ep->transport)
        printf(", over %s", ep->transport);
    if (*ep->method && strcmp(ep->method, ep->transport) != 0)
        printf(" by %s", ep->method);
    putchar('\n');
    if (ep->failure)
        report_wrapped("    ", ep->failure);
    if (!context->status && strcmp(ep->state, "unused") != 0)
        print_counters(ep);
}

int status_print_text(const vb_status *list)
{
    if (!list)
        puts("No program of this user has a Verbena context open.");
    for (const vb_status *context = list; context; context = context->next) {
        printf("%sprocess %d (%s)", context == list ? "" : "\n", context->pid, context->program);
        printf(", context %u", context->context);
        puts(status_on_fabric(context) ? ", on the software fabric" : "");
        if (context->problem)
            report_wrapped("  ", context->problem);
        else if (!context->calls)
            puts("  no call is blocked");
        for (const vb_blocked_call *call = context->calls; call; call = call->next)
            print_call(context, call);
        if (!context->problem && !context->endpoint_count)
            puts("  no endpoints");
        for (uint64_t i = 0; i < context->endpoint_count; i++)
            print_endpoint(context, context->endpoints[i]);
    }
    return CLI_OK;
}
