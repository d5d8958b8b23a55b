#include "handle.h"

#include "events.h"

#include <structmember.h>
#include <time.h>

PyTypeObject *handle_type;

static _Thread_local struct call *current;
static PyThreadState *exiting_thread;

void *handle_new(PyTypeObject *type, const struct handle_kind *kind, struct handle *parent)
{
    struct handle *handle = (struct handle *)PyType_GenericAlloc(type, 0);
    if (!handle)
        return NULL;
    handle->kind = kind;
    handle->parent = (struct handle *)Py_XNewRef((PyObject *)parent);
    handle->context = parent ? parent->context : NULL;
    return handle;
}

static const struct handle *find_closed(const struct handle *handle)
{
    while (handle && handle->state == HANDLE_OPEN)
        handle = handle->parent;
    return handle;
}

bool handle_is_open(const struct handle *handle)
{
    return !find_closed(handle);
}

bool calls_end_thread(void)
{
    if (!exiting_thread || exiting_thread == PyThreadState_Get())
        return false;
    PyErr_SetNone(PyExc_SystemExit);
    return true;
}

bool handle_check(const struct handle *handle)
{
    const struct handle *closed = find_closed(handle);
    if (!closed)
        return true;
    if (calls_end_thread())
        return false;
    if (closed->state == HANDLE_FORKED)
        return fail(VB_EINVAL, "fork",
                    "this %s is from before fork(), and stays the parent's; open a context in the "
                    "child",
                    handle->kind->noun);
    if (closed == handle)
        return fail(VB_EINVAL, "closed", "this %s has been closed", handle->kind->noun);
    return fail(VB_EINVAL, "closed", "this %s was closed with its %s", handle->kind->noun,
                closed->kind->noun);
}

/* The outermost one. */
static const struct call *find_own_call(const struct handle *handle)
{
    const struct call *found = NULL;
    for (const struct call *call = current; call; call = call->outer)
        for (const struct handle *used = call->handle; used; used = used->parent)
            found = used == handle ? call : found;
    return found;
}

bool handle_is_used_by_this_thread(const struct handle *handle)
{
    return find_own_call(handle);
}

static bool finish_closing(struct handle *handle, int how)
{
    while (handle->users) {
        PyThreadState *thread = PyEval_SaveThread();
        nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
        PyEval_RestoreThread(thread);
    }
    /* A parent may have begun to close meanwhile. */
    bool is_well =
        !handle->raw || !handle_is_open(handle->parent) || handle->kind->close(handle, how);
    if (handle->state == HANDLE_CLOSING) /* Memory that is in use stays open. */
        handle->state = HANDLE_CLOSED;
    return is_well;
}

/* Where no caller could take an exception, and another may be on its way. */
static void finish_closing_aside(struct handle *handle, int how)
{
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    if (!finish_closing(handle, how))
        report_aside((PyObject *)Py_TYPE(&handle->object));
    PyErr_Restore(type, value, traceback);
}

bool handle_close(struct handle *handle, int how)
{
    if (!handle_is_open(handle))
        return true;
    if (!handle->kind->close)
        return fail(VB_EINVAL, "argument", "this %s belongs to its %s, and closes with that",
                    handle->kind->noun, handle->parent->kind->noun);
    handle->state = HANDLE_CLOSING;
    handle->how = how;
    if ((handle->closes_after = find_own_call(handle)))
        return true;
    return finish_closing(handle, how) && (!handle->parent || events_collect(handle->context));
}

void handle_drop(struct handle *handle)
{
    bool must_close = handle_is_open(handle) && handle->kind->close;
    /* First, since callbacks could otherwise reach a context through the list of open ones. */
    if (must_close)
        handle->state = HANDLE_CLOSING;
    PyObject_ClearWeakRefs(&handle->object);
    if (must_close)
        finish_closing_aside(handle, handle->kind->how_if_dropped);
}

void handle_dealloc(PyObject *self)
{
    struct handle *handle = (struct handle *)self;
    handle_drop(handle);
    Py_XDECREF((PyObject *)handle->parent);
    object_free(self);
}

static void begin(struct call *call, struct handle *handle, bool is_closing)
{
    for (struct handle *used = handle; used; used = used->parent)
        used->users++;
    *call = (struct call){.handle = handle, .outer = current, .is_closing = is_closing};
    current = call;
    call->thread = PyEval_SaveThread();
}

bool call_begin(struct call *call, struct handle *handle)
{
    if (UNLIKELY(!handle_is_open(handle)))
        return handle_check(handle);
    begin(call, handle, false);
    return true;
}

void call_begin_closing(struct call *call, struct handle *handle)
{
    begin(call, handle, true);
}

int call_should_stop(void *unused)
{
    (void)unused;
    struct call *call = current;
    if (!call)
        return false;
    if (call->returns_for_signals || call->has_raised)
        return true;
    PyEval_RestoreThread(call->thread);
    call->has_raised = PyErr_CheckSignals() < 0;
    bool stops = call->has_raised || (!call->is_closing && !handle_is_open(call->handle));
    call->thread = PyEval_SaveThread();
    return stops;
}

static void explain(const struct call *call, int rc)
{
    if (call->has_raised && rc >= 0) /* It was too far along to stop. */
        postpone_exception();
    if (call->has_raised || (!call->is_closing && calls_end_thread()))
        return;
    const struct handle *closed = call->is_closing ? NULL : find_closed(call->handle);
    if (closed && rc == VB_EINTR)
        fail(VB_ECANCELED, "closed", "the call ended because its %s was closed meanwhile",
             closed->kind->noun);
    else
        fail_as_library(rc);
}

bool call_end(struct call *call, int rc)
{
    PyEval_RestoreThread(call->thread);
    if (UNLIKELY(rc < 0 || call->has_raised))
        explain(call, rc);
    current = call->outer;
    events_note_call(call->handle->context, call->thread);
    bool owes_close = false;
    for (struct handle *used = call->handle; used; used = used->parent) {
        used->users--;
        owes_close |= used->closes_after == call;
    }
    for (struct handle *used = call->handle; UNLIKELY(owes_close) && used; used = used->parent) {
        if (used->closes_after == call) {
            used->closes_after = NULL;
            finish_closing_aside(used, used->how);
        }
    }
    return rc >= 0;
}

void calls_begin_exit(void)
{
    exiting_thread = PyThreadState_Get();
}

static PyObject *close_method(PyObject *self, PyObject *unused)
{
    (void)unused;
    return handle_close((struct handle *)self, 0) ? Py_NewRef(Py_None) : NULL;
}

static PyObject *enter_method(PyObject *self, PyObject *unused)
{
    (void)unused;
    return handle_check((struct handle *)self) ? Py_NewRef(self) : NULL;
}

static PyObject *get_closed(PyObject *self, void *unused)
{
    (void)unused;
    return PyBool_FromLong(!handle_is_open((struct handle *)self));
}

static PyObject *represent(PyObject *self)
{
    return call_python("_describe", "represent", "(O)", self);
}

static const PyMethodDef methods[] = {
    {"close", close_method, METH_NOARGS,
     "close($self, /)\n--\n\n"
     "Deliver what was sent, and close. Closing again does nothing.\n\n"
     "Calls that other threads have blocked on it raise CancelledError. If this raises because\n"
     "something was left undelivered, it has closed all the same."},
    {"__enter__", enter_method, METH_NOARGS, "__enter__($self, /)\n--\n\n"},
    {"__exit__", close_method, METH_VARARGS, "__exit__($self, /, *exception)\n--\n\n"},
    {0}};

static PyGetSetDef properties[] = {
    {"closed", get_closed, NULL, "Whether it is closed, by itself or with its context.", NULL},
    {0}};

static PyMemberDef members[] = {
    {"__weaklistoffset__", T_PYSSIZET, offsetof(struct handle, weak_references), READONLY, NULL},
    {0}};

bool handle_init(PyObject *module)
{
    handle_type = type_create(
        module,
        &(struct type_spec){
            .name = "verbena.Handle",
            .doc = "What close() ends. So does a `with` block, or dropping the last reference.",
            .size = sizeof(struct handle),
            .methods = {methods},
            .slots = {{Py_tp_getset, properties},
                      {Py_tp_members, members},
                      {Py_tp_repr, represent},
                      {Py_tp_dealloc, handle_dealloc}},
            .is_base = true});
    return handle_type;
}
