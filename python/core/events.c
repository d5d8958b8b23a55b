#include "events.h"

#include "listener.h"
#include "request.h"

#include <time.h>

enum {
    BATCH = 64,
    LOOK_MS = 50 /* at signals, and at whether the context is closing */
};

struct waiter {
    const struct request *request;
    PyThread_type_lock wakeup; /* held, until another thread wakes it */
    bool is_asleep;
    TAILQ_ENTRY(waiter) node;
};

void events_start(struct context *context)
{
    TAILQ_INIT(&context->submitted);
    TAILQ_INIT(&context->accepts);
    TAILQ_INIT(&context->waiters);
    context->rearm_fd = -1;
}

static void wake(struct context *context, struct waiter *waiter)
{
    if (waiter == context->poller) {
        vb_wake(context->handle.raw);
    } else if (waiter->is_asleep) {
        waiter->is_asleep = false;
        PyThread_release_lock(waiter->wakeup);
    }
}

void events_wake_waiters(struct context *context, const struct request *request)
{
    struct waiter *waiter;
    TAILQ_FOREACH(waiter, &context->waiters, node)
    {
        if (waiter->request == request)
            wake(context, waiter);
    }
}

static void end_request(struct request *request, const vb_event *event)
{
    request->op.envelope = (vb_envelope){.tag = event->tag, .len = event->len, .rank = event->rank};
    request_end(request, event->status, vb_event_error_id(event), vb_event_error(event));
}

/*
 * Poll once, as @waiter if that is not NULL. Returns the number of events or a negative code.
 * An event's error lasts only until this thread polls again, as any Python code may do. So all
 * are read before the first request is finished.
 */
static int poll_once(struct context *context, int timeout_ms, struct waiter *waiter)
{
    vb_event events[BATCH];
    struct request *ended[BATCH];
    struct call call;
    if (waiter)
        context->poller = waiter;
    call_begin_closing(&call, &context->handle);
    call.returns_for_signals = true;
    int count = vb_poll(context->handle.raw, events, BATCH, timeout_ms);
    call_end(&call, 0);
    if (waiter)
        context->poller = NULL;

    int ended_count = 0;
    bool has_peers = false;
    for (const vb_event *event = events; event < events + (count < 0 ? 0 : count); event++) {
        has_peers |= event->kind == VB_EV_REQUEST;
        if (event->user && (event->kind == VB_EV_DONE || event->kind == VB_EV_CONNECTED))
            end_request(ended[ended_count++] = event->user, event);
        else if (event->kind == VB_EV_DONE && event->status < 0) /* A close in the background. */
            context_note_loss(context, event->status, vb_event_error_id(event),
                              vb_event_error(event));
    }
    for (int i = 0; i < ended_count; i++)
        request_finish(ended[i]);
    if (has_peers)
        listener_serve_accepts(context);
    return count == VB_EINTR ? 0 : count;
}

static bool has_requests(const struct context *context)
{
    return !TAILQ_EMPTY(&context->submitted) || !TAILQ_EMPTY(&context->accepts);
}

bool events_collect(struct context *context)
{
    int count = BATCH;
    while (count == BATCH && has_requests(context) && handle_is_open(&context->handle))
        count = poll_once(context, 0, NULL);
    return count >= 0 || fail_as_library(count);
}

void events_drain(struct context *context)
{
    bool is_closer = context->handle.state == HANDLE_CLOSING;
    while (has_requests(context) && (is_closer || handle_is_open(&context->handle)) &&
           poll_once(context, 0, NULL) == BATCH)
        continue;
}

void events_end(struct context *context)
{
    bool is_forked = context->handle.state == HANDLE_FORKED;
    if (is_forked) { /* Those threads are the parent's. */
        TAILQ_INIT(&context->waiters);
        context->poller = NULL;
    }
    context->armed_by = NULL;
    for (struct request *request; (request = TAILQ_FIRST(&context->submitted)) ||
                                  (request = TAILQ_FIRST(&context->accepts));) {
        request_end(request, VB_ECANCELED, is_forked ? "fork" : "closed",
                    is_forked ? "the operation is from before fork(), and stays the parent's"
                              : "the context was closed before the operation had ended; closing "
                                "raises if anything sent was left undelivered");
        request_finish(request);
    }
}

static int64_t now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static bool sleep_until_woken(struct waiter *waiter, int timeout_ms)
{
    if (!waiter->wakeup) {
        if (!(waiter->wakeup = PyThread_allocate_lock()))
            return PyErr_NoMemory();
        PyThread_acquire_lock(waiter->wakeup, NOWAIT_LOCK);
    }
    waiter->is_asleep = true;
    PyThreadState *thread = PyEval_SaveThread();
    PyThread_acquire_lock_timed(waiter->wakeup, timeout_ms * 1000LL, true);
    PyEval_RestoreThread(thread);
    waiter->is_asleep = false;
    PyThread_acquire_lock(waiter->wakeup, NOWAIT_LOCK); /* A wake-up may have come just too late. */
    return true;
}

static bool wait_a_while(struct context *context, struct waiter *waiter, int timeout_ms)
{
    const struct handle *handle = &context->handle;
    /* Nobody would end the request: a close by a signal handler waits for that to return. */
    if (!handle_is_open(handle) &&
        (handle->state == HANDLE_FORKED || handle_is_used_by_this_thread(handle)))
        return handle_check(handle);
    if (context->poller || !handle_is_open(handle) || waiter->request->state == REQUEST_ENDED)
        return sleep_until_woken(waiter, timeout_ms);
    int count = poll_once(context, timeout_ms, waiter);
    return count >= 0 || fail_as_library(count);
}

bool events_wait(struct context *context, struct request *request, uint32_t timeout_ms)
{
    if (request->state == REQUEST_DONE)
        return true;
    struct waiter waiter = {.request = request};
    int64_t left_ms = timeout_ms ? timeout_ms : LOOK_MS;
    int64_t deadline = timeout_ms ? now_ms() + timeout_ms + 1 : 0;
    TAILQ_INSERT_TAIL(&context->waiters, &waiter, node);
    bool is_well;
    while ((is_well = wait_a_while(context, &waiter, left_ms < LOOK_MS ? (int)left_ms : LOOK_MS)) &&
           request->state != REQUEST_DONE && (is_well = PyErr_CheckSignals() == 0)) {
        if (deadline && (left_ms = deadline - now_ms()) <= 0) {
            is_well = fail(VB_ETIMEDOUT, "timeout",
                           "the operation has not ended after %u ms, and goes on; wait again, or "
                           "cancel() it",
                           timeout_ms);
            break;
        }
    }
    if (context->handle.state != HANDLE_FORKED)
        TAILQ_REMOVE(&context->waiters, &waiter, node);
    if (!context->poller && !TAILQ_EMPTY(&context->waiters))
        wake(context, TAILQ_FIRST(&context->waiters));
    if (waiter.wakeup)
        PyThread_free_lock(waiter.wakeup);
    return is_well && (request->status == 0 || !calls_end_thread());
}

static PyObject *descriptors_method(PyObject *self, PyObject *unused)
{
    (void)unused;
    struct context *context = (struct context *)self;
    struct call call;
    if (context->rearm_fd < 0 && (context->rearm_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) < 0)
        return PyErr_SetFromErrno(PyExc_OSError);
    if (!call_begin(&call, &context->handle))
        return NULL;
    int fd = vb_fd(context->handle.raw);
    return call_end(&call, fd) ? Py_BuildValue("ii", fd, context->rearm_fd) : NULL;
}

/* Returns whether the event loop may sleep. */
static PyObject *arm_method(PyObject *self, PyObject *unused)
{
    (void)unused;
    struct context *context = (struct context *)self;
    eventfd_t times;

    eventfd_read(context->rearm_fd, &times);
    context->armed_by = NULL;
    if (!handle_is_open(&context->handle))
        return Py_NewRef(Py_True);
    int count = poll_once(context, VB_ARM, NULL);
    if (count < 0)
        return fail_as_library(count);
    /* Arming takes away a wake-up that was meant for the poller. */
    if (context->poller && context->poller->request->state == REQUEST_DONE)
        wake(context, context->poller);
    context->armed_by = count ? NULL : PyThreadState_Get();
    return PyBool_FromLong(!count);
}

const PyMethodDef event_loop_methods[] = {{"_descriptors", descriptors_method, METH_NOARGS, NULL},
                                          {"_arm", arm_method, METH_NOARGS, NULL},
                                          {0}};
