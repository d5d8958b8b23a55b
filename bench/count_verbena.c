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

static void send_and_receive(int from, int count, const vb_op *receiving)
{
    for (size_t len; count--;) {
        must(vb_send(eps[from], &out, sizeof out, NULL));
        must(vb_recv(eps[!from], &in, sizeof in, &len, receiving));
    }
}

static void blocking(int from, int count)
{
    send_and_receive(from, count, NULL);
}

static void with_timeout(int from, int count)
{
    send_and_receive(from, count, VB_OP(.timeout_ms = 1000));
}

static void poll_once(int end)
{
    vb_event events[4 * COUNT_WINDOW];
    int count = vb_poll(contexts[end], events, 4 * COUNT_WINDOW, 0);
    must(count);
    for (int i = 0; i < count; i++)
        must(events[i].status);
    events_due -= count;
}

/* The poll gives the events of these messages, and those of the sends which they answer. */
static void lent(int from, int count)
{
    for (int i = 0; i < count; i++)
        must(vb_send(eps[from], &out, sizeof out, VB_OP(.flags = VB_ASYNC)));
    for (events_due += 2L * count; events_due > count;)
        poll_once(!from);
}

static void async(int from, int count)
{
    for (int i = 0; i < count; i++)
        must(vb_recv(eps[!from], &in, sizeof in, NULL, VB_OP(.flags = VB_ASYNC)));
    lent(from, count);
}

const struct count_style count_styles[] = {
    {"blocking", blocking, 1},
    {"timeout", with_timeout, 1},
    {"async", async, 1},
    {"async-window", async, COUNT_WINDOW},
    {"lent", lent, 1},
    {"lent-window", lent, COUNT_WINDOW},
    {0},
};

void count_progress(void)
{
    poll_once(0);
    poll_once(1);
}
