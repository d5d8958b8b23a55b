/* SIGINT and SIGTERM end a long run cleanly, so that it prints its summary. */
#ifndef CLI_INTERRUPT_H
#define CLI_INTERRUPT_H

#include <signal.h>
#include <verbena.h>

extern volatile sig_atomic_t is_interrupted;

/*
 * From now on both signals set is_interrupted, and make the blocking calls of @ctx return VB_EINTR.
 * Give NULL before closing that context.
 */
void interrupt_wakes(vb_ctx *ctx);

#endif
