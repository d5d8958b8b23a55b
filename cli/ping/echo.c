#include "ping/echo.h"

#include "interrupt.h"

#include <stdbool.h>
#include <stdlib.h>
#include <sys/queue.h>

enum {
    BATCH = 64,
    BUDGET_BYTES = 4 * ECHO_MAX_BYTES /* for all large messages in transit */
};

/* A message too large to be lent. It is the user pointer of its receive, and then of its send. */
struct parcel {
    LIST_ENTRY(parcel) link;
    size_t len;
    bool is_returning;
    char bytes[];
};

static LIST_HEAD(, parcel) parcels;
static size_t parcel_bytes;
static char has_spoken; /* its address is the user pointer of an endpoint that has */

static void parcel_free(struct parcel *parcel)
{
    parcel_bytes -= parcel->len;
    LIST_REMOVE(parcel, link);
    free(parcel);
}

static int fetch_parcel(vb_ep *ep, size_t len)
{
    struct parcel *parcel =
        len <= BUDGET_BYTES - parcel_bytes ? malloc(sizeof *parcel + len) : NULL;
    if (!parcel)
        return VB_ELIMIT;
    *parcel = (struct parcel){.len = len};
    parcel_bytes += len;
    LIST_INSERT_HEAD(&parcels, parcel, link);
    int rc = vb_recv(ep, parcel->bytes, len, NULL, VB_OP(.flags = VB_ASYNC, .user = parcel));
    if (rc < 0)
        parcel_free(parcel);
    return rc;
}

static int advance_parcel(const vb_event *event)
{
    struct parcel *parcel = event->user;
    int rc = 0;
    if (event->status == 0 && event->ep && !parcel->is_returning) {
        parcel->is_returning = true;
        rc = vb_send(event->ep, parcel->bytes, parcel->len,
                     VB_OP(.flags = VB_ASYNC, .user = parcel));
        if (rc == 0)
            return 0;
    }
    parcel_free(parcel);
    return rc;
}

/* A negative result means that the event's client cannot be served further. */
static int answer(const vb_event *event, struct echo_totals *totals)
{
    vb_ep *ep;
    switch (event->kind) {
    case VB_EV_REQUEST:
        vb_accept(event->listener, VB_OP(.flags = VB_ASYNC, .value = event->value), &ep);
        return 0; /* a client that has left already needs nothing more */
    case VB_EV_MESSAGE:
    case VB_EV_LARGE:
        totals->messages++;
        vb_ep_set_user(event->ep, &has_spoken);
        return event->kind == VB_EV_LARGE ? fetch_parcel(event->ep, event->len)
                                          : vb_send(event->ep, event->data, event->len,
                                                    VB_OP(.flags = VB_ASYNC | VB_QUIET));
    case VB_EV_DONE:
        return event->user ? advance_parcel(event) : 0;
    default:
        return event->status;
    }
}

static void dismiss(vb_event *event, const vb_event *end, struct echo_totals *totals)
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
    while (!is_interrupted && (!clients || totals->clients < clients)) {
        vb_event events[BATCH];
        int count = vb_poll(ctx, events, BATCH, VB_FOREVER);
        if (count < 0)
            return count;
        for (vb_event *event = events; event < events + count; event++) {
            bool matters = event->ep || event->kind == VB_EV_REQUEST || event->kind == VB_EV_DONE;
            if (matters && answer(event, totals) < 0 && event->ep)
                dismiss(event, events + count, totals);
        }
    }
    return 0;
}

void echo_free(void)
{
    for (struct parcel *parcel = LIST_FIRST(&parcels), *next; parcel; parcel = next) {
        next = LIST_NEXT(parcel, link);
        free(parcel);
    }
    LIST_INIT(&parcels);
    parcel_bytes = 0;
}
