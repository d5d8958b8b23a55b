#include "ping/echo.h"

#include <stdbool.h>
#include <stdlib.h>
#include <sys/queue.h>

enum {
    BATCH = 64,
    BUDGET_BYTES = 4 * ECHO_MAX_BYTES /* for all large messages in transit */
};

/*
 * The echo of a VB_EV_LARGE message. It is the user pointer of the receive, and then of the send.
 */
struct transfer {
    LIST_ENTRY(transfer) link;
    size_t len;
    bool is_sending;
    char bytes[];
};

static LIST_HEAD(, transfer) transfers;
static size_t transfer_bytes;
static char has_sent; /* its address is the user pointer of each client that has sent a message */

static void transfer_free(struct transfer *transfer)
{
    transfer_bytes -= transfer->len;
    LIST_REMOVE(transfer, link);
    free(transfer);
}

static int receive_large(vb_ep *ep, size_t len)
{
    struct transfer *transfer =
        len <= BUDGET_BYTES - transfer_bytes ? malloc(sizeof *transfer + len) : NULL;
    if (!transfer)
        return VB_ELIMIT;
    *transfer = (struct transfer){.len = len};
    transfer_bytes += len;
    LIST_INSERT_HEAD(&transfers, transfer, link);
    int rc = vb_recv(ep, transfer->bytes, len, NULL, VB_OP(.flags = VB_ASYNC, .user = transfer));
    if (rc < 0)
        transfer_free(transfer);
    return rc;
}

static int on_transfer_done(const vb_event *event)
{
    struct transfer *transfer = event->user;
    int rc = 0;
    if (event->status == 0 && event->ep && !transfer->is_sending) {
        transfer->is_sending = true;
        rc = vb_send(event->ep, transfer->bytes, transfer->len,
                     VB_OP(.flags = VB_ASYNC, .user = transfer));
        if (rc == 0)
            return 0;
    }
    transfer_free(transfer);
    return rc;
}

/* A negative result means that the event's client cannot be served further. */
static int handle_event(const vb_event *event, struct echo_totals *totals)
{
    vb_ep *ep;
    switch (event->kind) {
    case VB_EV_REQUEST:
        vb_accept(event->listener, VB_OP(.flags = VB_ASYNC, .value = event->value), &ep);
        return 0; /* a client that has left already needs nothing more */
    case VB_EV_MESSAGE:
    case VB_EV_LARGE:
        totals->messages++;
        vb_ep_set_user(event->ep, &has_sent);
        return event->kind == VB_EV_LARGE ? receive_large(event->ep, event->len)
                                          : vb_send(event->ep, event->data, event->len,
                                                    VB_OP(.flags = VB_ASYNC | VB_QUIET));
    case VB_EV_DONE:
        return event->user ? on_transfer_done(event) : 0;
    default:
        return event->status;
    }
}

static void close_client(vb_event *event, const vb_event *end, struct echo_totals *totals)
{
    vb_ep *ep = event->ep;
    bool is_orderly = event->status == VB_ECLOSED;
    totals->clients += event->ep_user != NULL;
    vb_ep_close(ep, VB_OP(.flags = is_orderly ? VB_ASYNC : VB_ABORT));
    for (; event < end; event++)
        if (event->ep == ep)
            event->ep = NULL;
}

int echo_serve(vb_ctx *ctx, uint64_t clients, struct echo_totals *totals)
{
    while (!clients || totals->clients < clients) {
        vb_event events[BATCH];
        int count = vb_poll(ctx, events, BATCH, VB_FOREVER);
        if (count < 0)
            return count == VB_EINTR ? 0 : count;
        for (vb_event *event = events; event < events + count; event++) {
            bool matters = event->ep || event->kind == VB_EV_REQUEST || event->kind == VB_EV_DONE;
            if (matters && handle_event(event, totals) < 0 && event->ep)
                close_client(event, events + count, totals);
        }
    }
    return 0;
}

void echo_free(void)
{
    for (struct transfer *transfer = LIST_FIRST(&transfers), *next; transfer; transfer = next) {
        next = LIST_NEXT(transfer, link);
        free(transfer);
    }
    LIST_INIT(&transfers);
    transfer_bytes = 0;
}
