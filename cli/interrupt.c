#include "interrupt.h"

#include <stdatomic.h>

volatile sig_atomic_t is_interrupted;
static vb_ctx *_Atomic waiting_ctx;

static void on_signal(int number)
{
    (void)number;
    is_interrupted = 1;
    vb_ctx *ctx = waiting_ctx;
    if (ctx)
        vb_interrupt(ctx);
}

void interrupt_wakes(vb_ctx *ctx)
{
    struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESTART};
    waiting_ctx = ctx;
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
}
