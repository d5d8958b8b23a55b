#include "listener.h"

#include "endpoint.h"
#include "events.h"
#include "request.h"

static PyTypeObject *listener_type;

struct listener {
    struct handle handle;
    int port;
};

static struct request *first_accept(const struct handle *listener)
{
    struct request *request;
    TAILQ_FOREACH(request, &listener->context->accepts, node)
    {
        if (request->op.handle == listener)
            break;
    }
    return request;
}

static bool close_listener(struct handle *handle, int how)
{
    (void)how;
    for (struct request *request; (request = first_accept(handle));) {
        request_end(request, VB_ECANCELED, "closed", "the listener was closed");
        request_finish(request);
    }
    if (!handle_is_open(handle->parent))
        return true;
    struct call call;
    call_begin_closing(&call, handle);
    return call_end(&call, vb_listener_close(handle->raw));
}

static const struct handle_kind kind = {"listener", close_listener, 0};

static PyObject *listen_method(PyObject *self, PyObject *args, PyObject *keywords)
{
    const char *address = ":7471";
    int shares_port = false;
    struct private_data data = {.len = 0};
    vb_ep_options o = *VB_EP_OPTIONS(.data = data.bytes, .depth = DEFAULT_DEPTH);
    if (!PARSE(args, keywords, "|s$pzzO&O&O&O&:listen",
               ("address", "share_port", "ports", "methods", "data", "max_message", "depth",
                "backlog"),
               &address, &shares_port, &o.ports, &o.methods, to_private_data, &data, to_option64,
               &o.max_message, to_option32, &o.depth, to_option32, &o.backlog))
        return NULL;
    o.flags = shares_port ? VB_SHARE_PORT : 0;
    o.data_len = data.len;

    struct handle *context = (struct handle *)self;
    struct listener *listener = handle_new(listener_type, &kind, context);
    struct call call;
    if (listener && call_begin(&call, context)) {
        int rc = vb_listen(context->raw, address, &o, (vb_listener **)&listener->handle.raw);
        listener->port = rc < 0 ? rc : vb_listener_port(listener->handle.raw);
        if (call_end(&call, listener->port))
            return (PyObject *)listener;
    }
    Py_XDECREF((PyObject *)listener);
    return NULL;
}

const PyMethodDef listen_methods[] = {
    {"listen", WITH_KEYWORDS(listen_method),
     "listen($self, /, address=':7471', *, share_port=False, ports=None, methods=None, data=None, "
     "max_message=None, depth=None, backlog=None)\n--\n\n"
     "Listen at \":PORT\" for every port of the host, or at \"HOST:PORT\" for one address.\n\n"
     "Port 0 picks a free number. With `share_port`, several contexts listen on one port and "
     "share\n"
     "its clients. The other arguments apply to each endpoint, as in connect()."},
    {0}};

static bool prepare_accept(struct operation *op, PyObject *args, PyObject *keywords)
{
    return PARSE(args, keywords, "|$O&:accept", ("timeout"), TIMEOUT(op)) &&
           (op->made = endpoint_new(op->handle->parent));
}

static int submit_accept(struct operation *op)
{
    return vb_accept(op->handle->raw, &op->options, (vb_ep **)&op->made->raw);
}

static const struct operation_spec accept_spec = {prepare_accept, submit_accept, endpoint_made,
                                                  operation_cancel_on_endpoint, NULL};

static PyObject *accept_method(PyObject *self, PyObject *args, PyObject *keywords)
{
    return operation_run(&accept_spec, self, args, keywords);
}

/*
 * The library has no accept that waits without blocking. This one returns at once, and keeps the
 * GIL so that no other thread sees a request between the two lists. Returns whether a peer came.
 */
static bool try_accept(struct request *request)
{
    int rc = submit_accept(&request->op);
    events_note_call(request->op.handle->context, PyThreadState_Get());
    if (rc == VB_EAGAIN)
        return false;
    if (rc < 0) {
        request_end(request, rc, vb_error_id(), vb_error());
        request_finish(request);
    } else {
        request_unlist(request);
        request_list(request, REQUEST_SUBMITTED);
        Py_DECREF(&request->object);
    }
    return true;
}

void listener_serve_accepts(struct context *context)
{
    struct request *request = TAILQ_FIRST(&context->accepts);
    while (request)
        request = handle_is_open(request->op.handle) && try_accept(request)
                      ? TAILQ_FIRST(&context->accepts)
                      : TAILQ_NEXT(request, node);
}

static PyObject *accept_async_method(PyObject *self, PyObject *unused)
{
    (void)unused;
    struct handle *listener = (struct handle *)self;
    struct request *request = request_may_start() ? request_new(&accept_spec, self) : NULL;
    if (request && (request->op.made = endpoint_new(listener->parent)) && handle_check(listener)) {
        request_list(request, REQUEST_AWAITS_PEER);
        try_accept(first_accept(listener));
        return &request->object;
    }
    Py_XDECREF((PyObject *)request);
    return NULL;
}

static PyObject *get_port(PyObject *self, void *unused)
{
    (void)unused;
    return PyLong_FromLong(((struct listener *)self)->port);
}

static const PyMethodDef methods[] = {
    {"accept", WITH_KEYWORDS(accept_method),
     "accept($self, /, *, timeout=None)\n--\n\nWait for the next peer, and return its Endpoint."},
    {"accept_async", accept_async_method, METH_NOARGS,
     "accept_async($self, /)\n--\n\nStart accept(), and return a Request for its result."},
    {0}};

static PyGetSetDef properties[] = {{"port", get_port, NULL, "Its port number.", NULL}, {0}};

bool listener_init(PyObject *module)
{
    listener_type = type_create(
        module, &(struct type_spec){
                    .name = "verbena.Listener",
                    .doc = "A port number that peers connect to. See Context.listen().\n\n"
                           "Closing it leaves the endpoints that it has accepted working.",
                    .size = sizeof(struct listener),
                    .base = handle_type,
                    .methods = {methods},
                    .slots = {{Py_tp_getset, properties}, {Py_tp_dealloc, handle_dealloc}}});
    return listener_type;
}
