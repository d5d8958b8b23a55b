#include "count.h"
#include "harness.h"

#include <stdio.h>
#include <verbena.h>

static vb_ctx *contexts[2];
static vb_ep *eps[2];
static uint64_t out, in;
static long events_due;

static void must(int rc)
{
    if (rc < 0)
        harness_fail("verbena", vb_error());
}

void count_connect(void)
{
    vb_listener *listener;
    char target[32];
    must(vb_open(NULL, &contexts[0]));
    must(vb_open(NULL, &contexts[1]));
    must(vb_listen(contexts[1], ":0", NULL, &listener));
    snprintf(target, sizeof target, "127.0.0.1:%d", vb_listener_port(listener));
    must(vb_connect(contexts[0], target, NULL, &eps[0]));
    must(vb_accept(listener, NULL, &eps[1]));
}

static void blocking(int from)
{
    size_t len;
    must(vb_send(eps[from], &out, sizeof out, NULL));
    must(vb_recv(eps[!from], &in, sizeof in, &len, NULL));
}

static void with_timeout(int from)
{
    size_t len;
    must(vb_send(eps[from], &out, sizeof out, NULL));
    must(vb_recv(eps[!from], &in, sizeof in, &len, VB_OP(.timeout_ms = 1000)));
}

static void poll_once(int end)
{
    vb_event events[8];
    int count = vb_poll(contexts[end], events, 8, 0);
    must(count);
    for (int i = 0; i < count; i++)
        must(events[i].status);
    events_due -= count;
}

/* The poll gives the event of this message, and that of the send which it answers. */
static void lent(int from)
{
    must(vb_send(eps[from], &out, sizeof out, VB_OP(.flags = VB_ASYNC)));
    events_due += 2;
    do
        poll_once(!from);
    while (events_due > 1);
}

static void async(int from)
{
    must(vb_recv(eps[!from], &in, sizeof in, NULL, VB_OP(.flags = VB_ASYNC)));
    lent(from);
}

const struct count_style count_styles[] = {
    {"blocking", blocking}, {"timeout", with_timeout}, {"async", async}, {"lent", lent}, {0}};

void count_progress(void)
{
    poll_once(0);
    poll_once(1);
}
