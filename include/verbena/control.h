/* Verbena: cancelling operations, and interrupting blocked calls. Include <verbena.h>. */
#ifndef VERBENA_CONTROL_H
#define VERBENA_CONTROL_H

#include <verbena/base.h>

/**
 * End the open async operations of @ep that carry @user, as far as they can still be stopped.
 *
 * It does not wait. Each operation still yields its one event, and owns its buffer until then. The
 * status is VB_ECANCELED if it was stopped, and else its usual outcome. The endpoint goes on
 * working, and later flushes do not count a cancelled operation as a failure.
 *
 * A flush, a receive that no message has met, and whatever is not yet posted always stop. What the
 * card already has runs to its end. A long put or get, or a list, stops part way, so a cancelled
 * one may have moved some of its bytes. A large message that waits at this end is recalled, unless
 * the peer has begun to receive it or has been told its length. A cancelled message never arrives.
 *
 * An async connect or accept that carries @user stops too, and so ends the endpoint. You must still
 * close that.
 *
 * Returns 0, even if no such operation is open. Since 1.1.
 */
VB_API int vb_cancel(vb_ep *ep, void *user);

/**
 * Make every blocked call of @ctx, in every thread, return VB_EINTR. Safe in a signal handler.
 *
 * It stays in force until vb_interrupt_clear(), so a call that would block later returns VB_EINTR
 * too. So does vb_poll() unless its timeout is 0, and vb_fd() becomes readable. Async operations go
 * on, and a send or a receive that need not wait still succeeds.
 *
 * Nothing is lost. A transfer stops as after a timeout, and returns 0 if it was too far along for
 * that; see transfer.h. vb_connect() gives up, and a request waits for the next vb_accept().
 *
 * Closing ignores an interrupt that came before it, and delivers what was sent. A further one ends
 * vb_ep_close(), which then goes on as with VB_ASYNC and VB_QUIET. vb_close() frees @ctx, so keep
 * your handler from using @ctx before you call that. Since 1.1.
 */
VB_API int vb_interrupt(vb_ctx *ctx);

/**
 * End the effect of vb_interrupt() on later calls. Those that were blocked still return VB_EINTR.
 *
 * Since 1.1.
 */
VB_API int vb_interrupt_clear(vb_ctx *ctx);

/**
 * Have each blocked call of @ctx ask @should_stop, with @arg, whether to go on waiting.
 *
 * It is for language runtimes whose signal handlers only set a flag. A call asks from its own
 * thread about every 50 ms while it is blocked, and sooner only if a signal ends its sleep. If the
 * answer is not 0, that call alone ends as after vb_interrupt(), so it may still succeed, and it
 * does not ask again. vb_group_free() and vb_close() stop waiting for delivery, and report any
 * loss.
 *
 * @should_stop runs with no lock of the library's held, and everything else goes on meanwhile. It
 * may make any call, even one that blocks, but must not close what the blocked call uses, nor
 * return in a forked child. A vb_poll() there invalidates the events of the thread's previous one.
 * A collective call on the group of a blocked one gives VB_EBUSY. While vb_close() asks, @ctx must
 * not be used.
 *
 * NULL removes it. A call that is blocked already may go on asking the earlier one. Since 1.1.
 */
VB_API int vb_interrupt_when(vb_ctx *ctx, int (*should_stop)(void *arg), void *arg);

#endif
