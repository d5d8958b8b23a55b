#include "endpoint.h"

#include "describe.h"
#include "request.h"

static PyTypeObject *endpoint_type;

struct endpoint {
    struct handle handle;
    struct request *closer; /* of close_async() */
};

bool endpoint_close(struct handle *handle, int flags)
{
    struct call call;
    call_begin_closing(&call, handle);
    return call_end(&call, vb_ep_close(handle->raw, VB_OP(.flags = flags)));
}

static bool close_endpoint(struct handle *handle, int flags)
{
    struct request *closer = ((struct endpoint *)handle)->closer;
    if (!closer)
        return endpoint_close(handle, flags);
    struct call call;
    call_begin_closing(&call, handle);
    if (call_end(&call, vb_ep_close(handle->raw, &closer->op.options)))
        return true;
    request_unlist(closer);
    Py_DECREF(&closer->object);
    return false;
}

/* Dropping an object must not block. Closing its context waits for the delivery. */
static const struct handle_kind own_kind = {"endpoint", close_endpoint, VB_ASYNC | VB_QUIET};
static const struct handle_kind group_kind = {"endpoint", NULL, 0};

struct handle *endpoint_new(struct handle *parent)
{
    return handle_new(endpoint_type, parent->parent ? &group_kind : &own_kind, parent);
}

PyObject *endpoint_made(struct operation *op)
{
    return Py_NewRef(&op->made->object);
}

int to_private_data(PyObject *object, struct private_data *data)
{
    return object == Py_None ||
           copy_bytes(object, "private data", data->bytes, sizeof data->bytes, &data->len);
}

struct connect {
    const char *target;
    vb_ep_options options;
    struct private_data data;
};

/* The library keeps the deadline of an async connect too. */
static bool prepare_connect(struct operation *op, PyObject *args, PyObject *keywords)
{
    struct connect *connect = op->scratch = calloc(1, sizeof *connect);
    if (!connect)
        return PyErr_NoMemory();
    vb_ep_options *o = &connect->options;
    int awaits_server = false;
    *o = *VB_EP_OPTIONS(.user = op->options.user, .depth = DEFAULT_DEPTH);
    if (!PARSE(args, keywords, "s|$pzzO&O&O&O&O&:connect",
               ("target", "await_server", "ports", "methods", "data", "max_message", "depth",
                "peer_guid", "timeout"),
               &connect->target, &awaits_server, &o->ports, &o->methods, to_private_data,
               &connect->data, to_option64, &o->max_message, to_option32, &o->depth, to_option64,
               &o->peer_guid, to_timeout_ms, &o->timeout_ms))
        return false;
    o->flags = op->options.flags | (awaits_server ? VB_AWAIT_SERVER : 0);
    o->data = connect->data.bytes;
    o->data_len = connect->data.len;
    return (op->made = endpoint_new(op->handle));
}

static int submit_connect(struct operation *op)
{
    const struct connect *connect = op->scratch;
    return vb_connect(op->handle->raw, connect->target, &connect->options,
                      (vb_ep **)&op->made->raw);
}

OPERATION(connect, prepare_connect, submit_connect, endpoint_made, operation_cancel_on_endpoint,
          NULL)

#define CONNECT_ARGUMENTS                                                                         \
    "($self, /, target, *, await_server=False, ports=None, methods=None, data=None, max_message=" \
    "None, depth=None, peer_guid=None, timeout=None)\n--\n\n"
const PyMethodDef connect_methods[] = {
    {"connect", WITH_KEYWORDS(connect_blocking),
     "connect" CONNECT_ARGUMENTS
     "Connect to \"host[:port]\", \"[v6]:port\" or \"guid:0002:c903:0001:2345[@port]\".\n\n"
     "It takes shared memory within a host, else RDMA if both ends have it, else TCP. With\n"
     "`await_server` it keeps trying while nobody listens there. `data` is up to 256 bytes for "
     "the\n"
     "peer's info(), and `max_message` is the longest message to receive. `timeout` is in "
     "seconds,\n"
     "and by default the context's."},
    {"connect_async", WITH_KEYWORDS(connect_async),
     "connect_async" CONNECT_ARGUMENTS "Start connect(), and return a Request for its result."},
    {0}};

static PyObject *abort_method(PyObject *self, PyObject *unused)
{
    (void)unused;
    return handle_close((struct handle *)self, VB_ABORT) ? Py_NewRef(Py_None) : NULL;
}

static PyObject *close_async_method(PyObject *self, PyObject *unused)
{
    (void)unused;
    static const struct operation_spec spec = {0};
    struct endpoint *endpoint = (struct endpoint *)self;
    struct request *request = request_new(&spec, self);
    if (!request)
        return NULL;
    if (!handle_is_open(&endpoint->handle)) {
        request->state = REQUEST_DONE;
        return &request->object;
    }
    request->may_hide_loss = true;
    if (endpoint->handle.kind->close)
        request_list(endpoint->closer = request, REQUEST_SUBMITTED);
    if (!handle_close(&endpoint->handle, 0))
        Py_CLEAR(request);
    return (PyObject *)request;
}

static const PyMethodDef methods[] = {
    {"abort", abort_method, METH_NOARGS,
     "abort($self, /)\n--\n\n"
     "Close at once, dropping what is undelivered. The peer gets PeerError."},
    {"close_async", close_async_method, METH_NOARGS,
     "close_async($self, /)\n--\n\nStart close(), and return a Request for its result."},
    {0}};

bool endpoint_init(PyObject *module)
{
    endpoint_type = type_create(
        module, &(struct type_spec){
                    .name = "verbena.Endpoint",
                    .doc = "A peer, from Context.connect(), Listener.accept() or Group.ep().\n\n"
                           "A `timeout` is in seconds. Without one, a call waits while the peer "
                           "lives.",
                    .size = sizeof(struct endpoint),
                    .base = handle_type,
                    .methods = {methods, endpoint_message_methods, one_sided_methods,
                                endpoint_info_methods},
                    .slots = {{Py_tp_dealloc, handle_dealloc}}});
    return endpoint_type;
}
