#include "count.h"
#include "harness.h"

#include <stdio.h>
#include <verbena.h>

static vb_ctx *contexts[2];
static vb_ep *eps[2];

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

void count_message(int from)
{
    static uint64_t out, in;
    size_t len;
    must(vb_send(eps[from], &out, sizeof out, NULL));
    must(vb_recv(eps[!from], &in, sizeof in, &len, NULL));
}

void count_progress(void)
{
    vb_event event;
    must(vb_poll(contexts[0], &event, 1, 0));
    must(vb_poll(contexts[1], &event, 1, 0));
}
