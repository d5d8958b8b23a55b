/* `verbena status --json`: flat lists, whose items each name their process and context. */
#include "status/status.h"

static json_t *count_json(uint64_t count)
{
    return json_integer(count > INT64_MAX ? INT64_MAX : (json_int_t)count);
}

static json_t *endpoint_rails_json(const vb_ep_info *ep)
{
    json_t *rails = rails_json(status_rails(ep));
    size_t i = 0;
    for (const vb_rail *rail = status_rails(ep); rail; rail = rail->next)
        json_object_set_new(json_array_get(rails, i++), "bytes", count_json(rail->bytes));
    return rails;
}

static json_t *endpoint_json(const vb_status *context, const vb_ep_info *ep)
{
    json_t *item = json_pack(
        "{s:i, s:I, s:o, s:s, s:o, s:s, s:s, s:s, s:s?, s:o}", "pid", context->pid, "context",
        (json_int_t)context->context, "id", count_json(ep->id), "peer", ep->peer, "rank",
        ep->rank < 0 ? json_null() : json_integer(ep->rank), "transport", ep->transport, "method",
        ep->method, "state", ep->state, "failure", ep->failure, "rails", endpoint_rails_json(ep));
    for (const struct status_number *number = status_numbers; number->key; number++) {
        uint64_t value;
        bool is_known = status_read_number(context, ep, number, &value);
        json_object_set_new(item, number->key, is_known ? count_json(value) : json_null());
    }
    return item;
}

static json_t *call_json(const vb_status *context, const vb_blocked_call *call)
{
    return json_pack("{s:i, s:I, s:i, s:s, s:o, s:s?, s:s, s:s, s:o, s:o}", "pid", context->pid,
                     "context", (json_int_t)context->context, "thread", call->thread_id, "call",
                     call->name, "endpoint", call->ep ? count_json(call->ep->id) : json_null(),
                     "peer", call->ep ? call->ep->peer : NULL, "reason", call->reason, "text",
                     call->text, "waited_ms", count_json(call->waited_ns / 1000000),
                     "since_unix_ms", count_json(status_since_ns(context, call) / 1000000));
}

int status_print_json(const vb_status *list)
{
    json_t *contexts = json_array(), *endpoints = json_array(), *calls = json_array();
    bool any_on_fabric = report_on_fabric();
    int rc = 0;
    for (const vb_status *context = list; context; context = context->next) {
        bool is_on_fabric = status_on_fabric(context);
        any_on_fabric |= is_on_fabric;
        rc |= json_array_append_new(
            contexts,
            json_pack("{s:i, s:I, s:s, s:I, s:s?, s:o}", "pid", context->pid, "context",
                      (json_int_t)context->context, "program", context->program, "uid",
                      (json_int_t)context->uid, "problem", context->problem, "software_fabric",
                      context->settings ? json_boolean(is_on_fabric) : json_null()));
        for (uint64_t i = 0; i < context->endpoint_count; i++)
            rc |= json_array_append_new(endpoints, endpoint_json(context, context->endpoints[i]));
        for (const vb_blocked_call *call = context->calls; call; call = call->next)
            rc |= json_array_append_new(calls, call_json(context, call));
    }
    json_t *report = json_pack("{s:o, s:o, s:o, s:b}", "contexts", contexts, "endpoints", endpoints,
                               "blocked_calls", calls, "software_fabric", any_on_fabric);
    if (rc)
        json_decref(report);
    return report_json(rc ? NULL : report);
}
