/* What the forms of `verbena status` share. */
#include "status/status.h"

#define NUMBER(field, metric, help)                       \
    {                                                     \
#field, metric, help, offsetof(vb_ep_info, field) \
    }

const struct status_number status_numbers[] = {
    NUMBER(bytes_sent, "sent_bytes_total", "Payload of the program's sends and puts."),
    NUMBER(bytes_received, "received_bytes_total",
           "Payload of the messages that have arrived, and of the program's gets."),
    NUMBER(collective_bytes_sent, "collective_sent_bytes_total",
           "Bytes sent for collective operations."),
    NUMBER(collective_bytes_received, "collective_received_bytes_total",
           "Bytes received for collective operations."),
    NUMBER(bytes_carried, "carried_bytes_total",
           "What this end has sent, put or fetched on its links, also for unfinished operations."),
    NUMBER(credits, "credits", "Receive buffers of the peer that this end may fill now."),
    NUMBER(credits_max, "credits_max", "Credits when none is in use."),
    NUMBER(window_bytes, "window_bytes", "Bytes that may be sent before the peer must receive."),
    NUMBER(window_bytes_max, "window_max_bytes", "The window when none of it is in use."),
    NUMBER(open_operations, "open_operations", "Unfinished operations, other than receives."),
    NUMBER(open_receives, "open_receives", "Unfinished receives."),
    NUMBER(waiting_messages, "waiting_messages", "Messages that the program has yet to receive."),
    NUMBER(retries, "retries_total", "Requests that were posted again after a path failed."),
    NUMBER(connect_retries, "connect_retries_total",
           "Attempts to connect, reconnect or add a rail that failed."),
    NUMBER(recoveries, "recoveries_total", "Times that the connection was rebuilt."),
    {0}};

bool status_read_number(const vb_status *context, const vb_ep_info *ep,
                        const struct status_number *number, uint64_t *value)
{
    memcpy(value, (const char *)ep + number->offset, sizeof *value);
    return !context->status || number->offset == offsetof(vb_ep_info, connect_retries);
}

bool status_on_fabric(const vb_status *context)
{
    static const char name[] = "VERBENA_FABRIC";
    for (const char *at = context->settings; at && *at; at += *at == ' ') {
        size_t len = strcspn(at, " ");
        if (len == strlen(name) && !strncmp(at, name, len))
            return true;
        at += len;
    }
    return false;
}

const vb_rail *status_rails(const vb_ep_info *ep)
{
    return strcmp(ep->transport, "rdma") ? NULL : ep->rails;
}

uint64_t status_since_ns(const vb_status *context, const vb_blocked_call *call)
{
    return call->waited_ns < context->unix_ns ? context->unix_ns - call->waited_ns : 0;
}
