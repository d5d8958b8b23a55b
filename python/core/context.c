#include "context.h"

#include "describe.h"
#include "endpoint.h"
#include "events.h"
#include "group.h"
#include "listener.h"
#include "memory.h"
#include "multicast.h"
#include "region.h"

#include <unistd.h>

static PyTypeObject *context_type;
static LIST_HEAD(, context) contexts; /* until they are closed */

struct context *context_of_domain(const struct domain *domain)
{
    struct context *context;
    LIST_FOREACH(context, &contexts, node)
    {
        if (context->domain == domain && handle_is_open(&context->handle))
            return context;
    }
    return NULL;
}

/* The library has let go of every buffer. */
static void release_buffers(struct context *context)
{
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    LIST_REMOVE(context, node);
    events_end(context);
    domain_leave(context->domain, context->handle.state);
    PyErr_Restore(type, value, traceback);
}

void context_note_loss(struct context *context, int status, const char *id, const char *text)
{
    if (context->loss.status || !id || !text)
        return;
    context->loss.status = status;
    context->loss.id = strdup(id);
    context->loss.text = strdup(text);
}

static bool raise_loss(const struct context *context)
{
    return context->loss.id && context->loss.text
               ? fail_with_text(context->loss.status, context->loss.id, context->loss.text)
               : PyErr_NoMemory();
}

static bool close_context(struct handle *handle, int how)
{
    (void)how;
    struct context *context = (struct context *)handle;
    events_drain(context);
    struct call call;
    call_begin_closing(&call, handle);
    bool is_delivered = call_end(&call, vb_close(handle->raw));
    handle->state = HANDLE_CLOSED;
    if (is_delivered && context->loss.status)
        is_delivered = raise_loss(context);
    release_buffers(context);
    return is_delivered;
}

static const struct handle_kind kind = {"context", close_context, 0};

static void dealloc(PyObject *self)
{
    struct context *context = (struct context *)self;
    handle_drop(&context->handle);
    if (context->rearm_fd >= 0)
        close(context->rearm_fd);
    domain_drop(context->domain);
    free(context->loss.id);
    free(context->loss.text);
    object_free(self);
}

static int to_shared(PyObject *object, struct context **out)
{
    if (object == Py_None)
        return true;
    *out = (struct context *)object;
    return Py_IS_TYPE(object, context_type) || fail_type("share must be a Context", object);
}

/* The library takes 0 for the default, and a microsecond is as good as no spin. */
static int to_spin(PyObject *object, uint32_t *out)
{
    bool is_zero = PyLong_Check(object) && PyObject_Not(object);
    *out = is_zero;
    return is_zero || to_option32(object, out);
}

static bool parse_options(PyObject *args, PyObject *keywords, vb_options *o,
                          struct context **shared)
{
    return PARSE(args, keywords, "|$zzzzzO&O&O&O&O&O&O&O&O&O&O&O&O&:open",
                 ("ports", "methods", "queues", "transports", "tcp_ports", "share", "intake_bytes",
                  "timeout_ms", "spin_us", "zero_copy_bytes", "stripe_bytes", "traffic_class",
                  "service_level", "pkey", "ack_timeout", "mtu", "rails", "relaxed_ordering"),
                 &o->ports, &o->methods, &o->queues, &o->transports, &o->tcp_ports, to_shared,
                 shared, to_option64, &o->intake_bytes, to_option32, &o->timeout_ms, to_spin,
                 &o->spin_us, to_option32, &o->zero_copy_bytes, to_option32, &o->stripe_bytes,
                 to_given, &o->traffic_class, to_given, &o->service_level, to_given, &o->pkey,
                 to_given, &o->ack_timeout, to_given, &o->mtu, to_given, &o->rails, to_given,
                 &o->relaxed_ordering);
}

static int open_raw(struct handle *handle, const vb_options *options)
{
    vb_ctx *ctx;
    int rc = vb_open(options, &ctx);
    if (rc < 0)
        return rc;
    handle->raw = ctx;
    return vb_interrupt_when(ctx, call_should_stop, NULL);
}

static bool prepare_for_exit(void)
{
    PyObject *result = call_python("_exit", "prepare", "()");
    Py_XDECREF(result);
    return result;
}

static PyObject *open_context(PyObject *module, PyObject *args, PyObject *keywords)
{
    (void)module;
    /* Otherwise a thread that waits for a request would take messages from recv(). */
    vb_options options = *VB_OPTIONS(.flags = VB_PAUSED);
    struct context *shared = NULL, *context;
    if (!parse_options(args, keywords, &options, &shared) || !prepare_for_exit() ||
        !(context = handle_new(context_type, &kind, NULL)))
        return NULL;
    context->handle.context = context;
    events_start(context);
    options.share = shared ? shared->handle.raw : NULL;

    struct call call;
    bool is_open = (context->domain = domain_hold(shared ? shared->domain : NULL)) &&
                   call_begin(&call, shared ? &shared->handle : &context->handle) &&
                   call_end(&call, open_raw(&context->handle, &options));
    if (context->handle.raw) {
        domain_join(context->domain);
        LIST_INSERT_HEAD(&contexts, context, node);
    }
    if (!is_open)
        Py_CLEAR(context);
    return (PyObject *)context;
}

static struct context *any_open(void)
{
    struct context *context;
    LIST_FOREACH(context, &contexts, node)
    {
        if (handle_is_open(&context->handle))
            break;
    }
    return context;
}

/* The library's threads must not outlive the buffers that the interpreter is about to free. */
static PyObject *close_all(PyObject *module, PyObject *unused)
{
    (void)module, (void)unused;
    calls_begin_exit();
    for (struct context *context; (context = any_open());) {
        Py_INCREF((PyObject *)context);
        if (!handle_close(&context->handle, 0))
            PyErr_WriteUnraisable((PyObject *)context);
        Py_DECREF((PyObject *)context);
    }
    return Py_NewRef(Py_None);
}

static PyObject *forget_all(PyObject *module, PyObject *unused)
{
    (void)module, (void)unused;
    struct context *context;
    LIST_FOREACH(context, &contexts, node)
    context->handle.state = HANDLE_FORKED;
    /* One that another thread was dropping has no references left, and stays as it is. */
    while ((context = LIST_FIRST(&contexts))) {
        bool is_alive = Py_REFCNT((PyObject *)context) > 0;
        Py_INCREF((PyObject *)context);
        release_buffers(context);
        if (is_alive)
            Py_DECREF((PyObject *)context);
    }
    return Py_NewRef(Py_None);
}

static PyMethodDef functions[] = {
    {"open", WITH_KEYWORDS(open_context),
     "open($module, /, *, ports=None, methods=None, queues=None, transports=None, tcp_ports=None, "
     "share=None, intake_bytes=None, timeout_ms=None, spin_us=None, zero_copy_bytes=None, "
     "stripe_bytes=None, traffic_class=None, service_level=None, pkey=None, ack_timeout=None, "
     "mtu=None, rails=None, relaxed_ordering=None)\n--\n\n"
     "Open a context, with shared memory, this host's RDMA ports and TCP as its transports.\n\n"
     "The arguments are the fields of the C library's vb_options. For None, the VERBENA_ variable\n"
     "of that name applies, or else the default. `ports` selects cards, as in \"mlx5_0,ib1\", and\n"
     "`transports` is some of \"shm,rdma,tcp\". With `share`, both contexts use the same regions."},
    {"_close_all", close_all, METH_NOARGS, NULL},
    {"_forget_all", forget_all, METH_NOARGS, NULL},
    {0}};

bool context_init(PyObject *module)
{
    context_type = type_create(
        module,
        &(struct type_spec){
            .name = "verbena.Context",
            .doc = "Devices, and all that is connected or registered through them. See open().\n\n"
                   "Any thread may use it and what belongs to it. Closing it closes all of that.",
            .size = sizeof(struct context),
            .base = handle_type,
            .methods = {connect_methods, listen_methods, join_methods, join_multicast_methods,
                        register_methods, event_loop_methods, context_info_methods},
            .slots = {{Py_tp_dealloc, dealloc}, {Py_tp_getset, context_info_properties}}});
    return context_type && PyModule_AddFunctions(module, functions) == 0;
}
