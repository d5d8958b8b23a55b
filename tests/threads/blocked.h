/* Seeing what other threads, and the library's own, have done. */
#pragma once

#include "support/support.h"

/* Return once @count calls of @ctx are blocked. */
static inline void await_blocked(vb_ctx *ctx, unsigned count)
{
    for (unsigned blocked = 0; blocked < count; sleep_ms(1)) {
        const vb_status *status;
        OK(vb_ctx_status(ctx, &status));
        blocked = 0;
        for (const vb_blocked_call *call = status->calls; call; call = call->next)
            blocked++;
        vb_status_free(status);
    }
}

/* Sleep, with no call of the library, until @bytes equal @expected. The race is the test. */
__attribute__((no_sanitize("thread"))) static inline void
sleep_until_equal(const void *bytes, const void *expected, size_t len)
{
    const volatile uint64_t *words = bytes;
    for (size_t i = 0; i < len / sizeof *words; i++)
        while (words[i] != ((const uint64_t *)expected)[i])
            sleep_ms(1);
}
