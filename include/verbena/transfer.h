/*
 * Verbena: send, receive, put, get and atomics. Include <verbena.h>.
 *
 * Each call blocks, unless its vb_op has VB_ASYNC. An async call that returns 0 yields exactly one
 * VB_EV_DONE, and the library owns its buffer until then; one that returns an error yields no
 * event. VB_QUIET suppresses the event of a success, and the buffer is then free once vb_flush()
 * has finished. VB_EAGAIN means that too many operations are outstanding: VB_EV_WRITABLE says when
 * to retry.
 *
 * A blocking call that times out is stopped as by vb_cancel(), and the endpoint goes on working. If
 * it is too far along, it runs to its end and returns 0. Only if neither happens soon, as when the
 * peer is suspended, does the endpoint fail. "Soon" is a fifth of the context's timeout, at least
 * 500 ms, plus 10 ms for each MB. vb_error() says what became of the call, and vb_ep_error() gives
 * that text only if the endpoint has failed. A deadlock of blocking calls, across any number of
 * processes of one thread each, ends in the same way: one of the calls returns VB_ETIMEDOUT.
 */
#ifndef VERBENA_TRANSFER_H
#define VERBENA_TRANSFER_H

#include <verbena/base.h>

/* The largest message, put or get. */
#define VB_MESSAGE_MAX ((uint64_t)1 << 40)

/**
 * Send one message. It arrives whole and in order, or the endpoint fails.
 *
 * A finished send means that @buf may be reused and that the message needs no further call to
 * travel; vb_flush() or a graceful close confirms that it arrived. A message too large for the
 * peer's receive queues finishes only once the peer receives it. While blocked, the call buffers
 * incoming messages up to the context's intake_bytes, so both ends may send first.
 *
 * With VB_TAGGED the message carries the tag in @op, and only a tagged receive matches it.
 *
 * Flags: VB_ASYNC, VB_QUIET, VB_MORE, VB_IOV, VB_TAGGED.
 */
VB_API int vb_send(vb_ep *ep, const void *buf, size_t len, const vb_op *op);

/**
 * Send a short message as vb_send() does, but only if that needs no wait, even for another thread.
 *
 * It is for a language runtime, which can then keep its own lock. It may decline any message, and
 * makes no progress on other transfers, so follow a VB_EAGAIN with vb_send(), not with a retry.
 *
 * Returns 0; or VB_EAGAIN, having done nothing. vb_send() reports every other failure. Since 1.1.
 */
VB_API int vb_try_send(vb_ep *ep, const void *buf, size_t len);

/**
 * Receive the next message into @buf, and store its length in @len unless that is NULL.
 *
 * If it exceeds @capacity, the call returns VB_ERANGE with the length needed and leaves the message
 * queued. After the last message of a peer that closed, it returns VB_ECLOSED. Receives match
 * messages in the order posted, and vb_poll() delivers only messages that no receive matches. An
 * async receive reports the length in its event.
 *
 * With VB_TAGGED it takes the next message that matches the tag in @op; see vb_recv_tagged().
 *
 * With VB_ALLOC, since 1.1, @buf is a `void **` and @capacity is 0. Once a message matches, the
 * library allocates its length with malloc(), which only the endpoint's max_message limits. A
 * success stores the pointer in *@buf, for you to free(), and a failure leaves NULL there. If there
 * is no memory, the result is VB_ELIMIT and the message stays queued.
 *
 * Flags: VB_ASYNC, VB_QUIET, VB_IOV, VB_TAGGED, VB_ALLOC.
 */
VB_API int vb_recv(vb_ep *ep, void *buf, size_t capacity, size_t *len, const vb_op *op);

/**
 * Write @len bytes at @offset of the peer's region that @key names.
 *
 * A finished put means that @buf may be reused; vb_flush() confirms that the data has arrived. A
 * later send, get or atomic is ordered after it. Two puts that overlap may be written in either
 * order. With VB_NOTIFY the peer gets VB_EV_NOTIFY, with the value in @op, once the data is there.
 * Bounds and access rights are checked locally, so VB_ERANGE and VB_EACCESS leave the endpoint
 * working.
 *
 * Flags: VB_ASYNC, VB_QUIET, VB_MORE, VB_IOV, VB_NOTIFY.
 */
VB_API int vb_put(vb_ep *ep, const void *buf, size_t len, const void *key, uint64_t offset,
                  const vb_op *op);

/**
 * Receive the value of the peer's next put with VB_NOTIFY, and store it in @value unless NULL.
 *
 * It waits, times out and is cancelled as vb_recv() is, and gives VB_ECLOSED or the failure after
 * the last one. vb_poll() delivers only notifications that no such call matches. The event of an
 * async call has the value too. While blocked, the call buffers incoming messages as vb_send()
 * does. Since 1.1.
 *
 * Flags: VB_ASYNC.
 */
VB_API int vb_recv_notification(vb_ep *ep, uint64_t *value, const vb_op *op);

/**
 * Read @len bytes from @offset of the peer's region that @key names.
 *
 * Later operations may overtake it until it has finished.
 *
 * Flags: VB_ASYNC, VB_QUIET, VB_MORE, VB_IOV.
 */
VB_API int vb_get(vb_ep *ep, void *buf, size_t len, const void *key, uint64_t offset,
                  const vb_op *op);

/**
 * Add @addend to the aligned 64-bit word at @offset, and store its old value in @old if not NULL.
 *
 * It is atomic against every other atomic on the region, by any transport, but not against the
 * peer's own code. Once RDMA has carried one, all atomics on a region go through one card of the
 * peer, and VB_EUNREACH means that no rail reaches that card. An atomic is never retried: if its
 * path fails it ends with VB_EINDOUBT. VB_ENOTSUP means that one of the cards has no atomics.
 *
 * Flags: VB_ASYNC, VB_QUIET, VB_MORE.
 */
VB_API int vb_fetch_add(vb_ep *ep, uint64_t addend, uint64_t *old, const void *key, uint64_t offset,
                        const vb_op *op);

/**
 * Replace the word at @offset with @desired if it holds @expected. Otherwise as vb_fetch_add().
 */
VB_API int vb_compare_swap(vb_ep *ep, uint64_t expected, uint64_t desired, uint64_t *old,
                           const void *key, uint64_t offset, const vb_op *op);

/**
 * Wait until every earlier send, put, get and atomic on @ep is complete at the peer's host.
 *
 * It also waits for earlier receives with VB_QUIET, and does not delay later operations while it
 * waits.
 *
 * Once an async send or put has failed, every later flush fails. After a failed async get, async
 * atomic or VB_QUIET receive, flushes fail until that operation's event has been polled.
 *
 * If the peer closes first, the result is VB_ECLOSED even if everything had arrived. The result of
 * vb_ep_close() then says whether it had.
 *
 * Flags: VB_ASYNC, VB_QUIET.
 */
VB_API int vb_flush(vb_ep *ep, const vb_op *op);

#endif
