#include "request.h"

#include "events.h"

static PyTypeObject *request_type;
static PyObject *overdue; /* a dict, which _asyncio.py fills */

bool request_may_start(void)
{
    if (!PyDict_Size(overdue))
        return true;
    PyObject *result = call_python("_asyncio", "raise_if_overdue", "()");
    Py_XDECREF(result);
    return result;
}

struct request *request_new(const struct operation_spec *spec, PyObject *self)
{
    struct request *request = (struct request *)PyType_GenericAlloc(request_type, 0);
    if (!request)
        return NULL;
    operation_init(&request->op, spec, Py_NewRef(self));
    request->op.options.flags = VB_ASYNC;
    request->op.options.user = request;
    return request;
}

static struct context *context_of(const struct request *request)
{
    return request->op.handle->context;
}

static struct requests *list_of(const struct request *request)
{
    struct context *context = context_of(request);
    return request->state == REQUEST_SUBMITTED ? &context->submitted : &context->accepts;
}

void request_list(struct request *request, enum request_state state)
{
    request->state = state;
    TAILQ_INSERT_TAIL(list_of(request), request, node);
    Py_INCREF(&request->object);
}

void request_unlist(struct request *request)
{
    TAILQ_REMOVE(list_of(request), request, node);
    request->state = REQUEST_NEW;
}

/* The library times only what cannot be cancelled: a collective. */
static bool refuse_timeout(const struct operation *op)
{
    if (!op->options.timeout_ms || !op->spec->cancel)
        return true;
    PyErr_SetString(PyExc_TypeError, "an async transfer takes no timeout; give it to wait()");
    return false;
}

/* Another thread may take its event before the library's call has returned. */
static bool submit(struct request *request)
{
    struct operation *op = &request->op;
    struct call call;
    if (!handle_check(op->handle))
        return false;
    request_list(request, REQUEST_SUBMITTED);
    if (call_begin(&call, op->handle) && call_end(&call, op->spec->submit(op)))
        return true;
    if (request->state == REQUEST_SUBMITTED) {
        request_unlist(request);
        Py_DECREF(&request->object);
    }
    return false;
}

PyObject *operation_start(const struct operation_spec *spec, PyObject *self, PyObject *args,
                          PyObject *keywords)
{
    /* A program that never waits would otherwise keep every buffer that it has sent. */
    if (!request_may_start() || !events_collect(((struct handle *)self)->context))
        return NULL;
    struct request *request = request_new(spec, self);
    if (!request)
        return NULL;
    struct operation *op = &request->op;
    bool is_started = spec->prepare(op, args, keywords) && refuse_timeout(op) && submit(request);
    operation_free_scratch(op);
    if (!is_started)
        Py_CLEAR(request);
    return (PyObject *)request;
}

void request_end(struct request *request, int status, const char *id, const char *text)
{
    request_unlist(request);
    request->state = REQUEST_ENDED;
    request->status = status;
    if (status < 0) {
        request->error_id = strdup(id);
        request->error_text = strdup(text);
    }
}

/* Ctrl-C may end it at any point. It then runs again, or its task would wait for ever. */
static void run_callback(struct request *request, PyObject *callback)
{
    PyObject *result = PyObject_CallNoArgs(callback);
    if (!result) {
        PyObject *type, *value, *traceback;
        PyErr_Fetch(&type, &value, &traceback);
        result = PyObject_CallNoArgs(callback);
        PyErr_Restore(type, value, traceback);
        report_aside(&request->object);
    }
    Py_XDECREF(result);
}

static void run_callbacks(struct request *request)
{
    PyObject *callbacks = request->callbacks;
    request->callbacks = NULL;
    /* They would wake the parent's event loop. */
    bool is_forked = context_of(request)->handle.state == HANDLE_FORKED;
    for (Py_ssize_t i = 0; callbacks && !is_forked && i < PyList_Size(callbacks); i++)
        run_callback(request, PyList_GetItem(callbacks, i));
    Py_XDECREF(callbacks);
}

/* The result is made later, by the thread that can take an exception. */
void request_finish(struct request *request)
{
    struct operation *op = &request->op;
    void *message = op->message;
    struct handle *made = request->status < 0 ? NULL : op->made;
    op->message = NULL;
    op->made = made ? NULL : op->made;
    operation_release(op);
    op->message = message;
    op->made = made;
    request->state = REQUEST_DONE;
    events_wake_waiters(context_of(request), request);
    run_callbacks(request);
    Py_DECREF(&request->object);
}

static PyObject *outcome(struct request *request)
{
    struct operation *op = &request->op;
    request->may_hide_loss = false;
    if (request->status < 0)
        return request->error_id && request->error_text
                   ? fail_with_text(request->status, request->error_id, request->error_text)
                   : PyErr_NoMemory();
    if (!op->spec->result)
        return Py_NewRef(Py_None);
    PyObject *result = request->result ? NULL : op->spec->result(op);
    if (request->result) { /* Another thread may have made it meanwhile. */
        Py_XDECREF(result);
    } else if ((request->result = result)) {
        free(op->message);
        op->message = NULL;
    }
    return PyErr_Occurred() ? NULL : Py_XNewRef(request->result);
}

static PyObject *wait_method(PyObject *self, PyObject *args, PyObject *keywords)
{
    struct request *request = (struct request *)self;
    uint32_t timeout_ms = 0;
    if (!PARSE(args, keywords, "|O&:wait", ("timeout"), to_timeout_ms, &timeout_ms) ||
        !events_wait(context_of(request), request, timeout_ms))
        return NULL;
    return outcome(request);
}

static PyObject *done_method(PyObject *self, PyObject *unused)
{
    (void)unused;
    struct request *request = (struct request *)self;
    if (request->state != REQUEST_DONE && !events_collect(context_of(request)))
        return NULL;
    return PyBool_FromLong(request->state == REQUEST_DONE);
}

static bool cancel(struct request *request)
{
    struct operation *op = &request->op;
    if (request->state == REQUEST_AWAITS_PEER) {
        request_end(request, VB_ECANCELED, "canceled", "the accept was cancelled");
        request_finish(request);
        return true;
    }
    struct handle *handle = op->made ? op->made : op->handle;
    if (request->state != REQUEST_SUBMITTED || !op->spec->cancel || !handle_is_open(handle))
        return true;
    /* The request may end meanwhile, and drop what it has made. */
    struct operation target = {.handle = handle, .options = op->options, .rank = op->rank};
    struct call call;
    Py_INCREF(&handle->object);
    bool is_asked = call_begin(&call, handle) && call_end(&call, op->spec->cancel(&target));
    Py_DECREF(&handle->object);
    return is_asked;
}

static PyObject *cancel_method(PyObject *self, PyObject *unused)
{
    (void)unused;
    struct request *request = (struct request *)self;
    bool can_stop = request->op.spec->cancel && request->state != REQUEST_DONE;
    return cancel(request) ? PyBool_FromLong(can_stop) : NULL;
}

static PyObject *when_done_method(PyObject *self, PyObject *callback)
{
    struct request *request = (struct request *)self;
    PyObject *empty = PyList_New(0); /* Making it may run the collector, and so any code. */
    if (!empty)
        return NULL;
    if (request->state == REQUEST_DONE) {
        Py_DECREF(empty);
        return PyObject_CallNoArgs(callback);
    }
    if (request->callbacks)
        Py_DECREF(empty);
    else
        request->callbacks = empty;
    return PyList_Append(request->callbacks, callback) < 0 ? NULL : Py_NewRef(Py_None);
}

static PyObject *get_context(PyObject *self, void *unused)
{
    (void)unused;
    return Py_NewRef((PyObject *)context_of((struct request *)self));
}

static PyObject *await(PyObject *self)
{
    return call_python("_asyncio", "start_awaiting", "(O)", self);
}

/* As a coroutine, it hears of the cancelling of a task that has not begun to run. */
static PyObject *step(PyObject *self, const char *method, PyObject *args)
{
    struct request *request = (struct request *)self;
    if (!request->coroutine &&
        !(request->coroutine = call_python("_asyncio", "start_task", "(O)", self)))
        return NULL;
    PyObject *function = PyObject_GetAttrString(request->coroutine, method);
    PyObject *result = function ? PyObject_CallObject(function, args) : NULL;
    Py_XDECREF(function);
    if (!result || !args)
        Py_CLEAR(request->coroutine);
    return result;
}

static PyObject *send_method(PyObject *self, PyObject *args)
{
    return step(self, "send", args);
}

static PyObject *throw_method(PyObject *self, PyObject *args)
{
    return step(self, "throw", args);
}

static PyObject *close_method(PyObject *self, PyObject *unused)
{
    (void)unused;
    return step(self, "close", NULL);
}

static PyObject *represent(PyObject *self)
{
    const struct request *request = (struct request *)self;
    const char *state = request->state != REQUEST_DONE    ? "pending"
                        : request->status == VB_ECANCELED ? "cancelled"
                        : request->status < 0             ? "failed"
                                                          : "done";
    return PyUnicode_FromFormat("<verbena.Request %s, of %R>", state, request->op.handle);
}

static void dealloc(PyObject *self)
{
    struct request *request = (struct request *)self;
    if (request->may_hide_loss && request->status < 0)
        context_note_loss(context_of(request), request->status, request->error_id,
                          request->error_text);
    operation_release(&request->op);
    Py_XDECREF(request->result);
    Py_XDECREF(request->callbacks);
    Py_XDECREF(request->coroutine);
    Py_DECREF(&request->op.handle->object);
    free(request->error_id);
    free(request->error_text);
    object_free(self);
}

#define FOR_ASYNCIO "Part of the coroutine protocol, for asyncio."
static const PyMethodDef methods[] = {
    {"wait", WITH_KEYWORDS(wait_method),
     "wait($self, /, timeout=None)\n--\n\n"
     "Wait for the operation to end, and return its result or raise its error.\n\n"
     "After `timeout` seconds it raises TimedOutError, and the operation goes on."},
    {"done", done_method, METH_NOARGS,
     "done($self, /)\n--\n\nWhether the operation has ended, so that wait() will not block."},
    {"cancel", cancel_method, METH_NOARGS,
     "cancel($self, /)\n--\n\n"
     "Ask the operation to stop. False if it has ended, or is a collective or a close.\n\n"
     "It keeps its buffers until it is done. wait() then raises CancelledError, or gives the "
     "usual\n"
     "outcome if it was too far along."},
    {"send", send_method, METH_VARARGS, FOR_ASYNCIO},
    {"throw", throw_method, METH_VARARGS, FOR_ASYNCIO},
    {"close", close_method, METH_NOARGS, FOR_ASYNCIO},
    {"_when_done", when_done_method, METH_O, NULL},
    {"__class_getitem__", Py_GenericAlias, METH_O | METH_CLASS, NULL},
    {0}};

static PyGetSetDef properties[] = {{"_context", get_context, NULL, NULL, NULL}, {0}};

bool request_init(PyObject *module)
{
    request_type = type_create(
        module,
        &(struct type_spec){
            .name = "verbena.Request",
            .doc = "An operation that an _async method has started. Await it, or call wait().\n\n"
                   "It goes on while the program computes, and even if this object is dropped.\n"
                   "Leave its buffers alone until it is done.",
            .size = sizeof(struct request),
            .methods = {methods},
            .slots = {{Py_tp_getset, properties},
                      {Py_tp_dealloc, dealloc},
                      {Py_am_await, await},
                      {Py_tp_repr, represent}}});
    return request_type && (overdue = PyDict_New()) &&
           PyModule_AddObjectRef(module, "_overdue", overdue) == 0;
}
