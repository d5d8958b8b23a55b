#include "group.h"

#include "endpoint.h"
#include "events.h"

static PyTypeObject *group_type;

static bool close_group(struct handle *handle, int how)
{
    (void)how;
    struct call call;
    call_begin_closing(&call, handle);
    return call_end(&call, vb_group_free(handle->raw));
}

static const struct handle_kind kind = {"group", close_group, 0};

/* Ends the call that has made @group, or has made no part. Takes @group. */
static PyObject *finish(struct group *group, struct call *call, int rc)
{
    if (group->handle.raw) {
        group->rank = vb_group_rank(group->handle.raw);
        group->size = vb_group_size(group->handle.raw);
    }
    bool has_succeeded = call_end(call, rc);
    if (has_succeeded && group->handle.raw)
        return (PyObject *)group;
    Py_DECREF((PyObject *)group);
    return has_succeeded ? Py_NewRef(Py_None) : NULL;
}

/* Begins a call on @handle that makes a group. */
static struct group *begin(struct call *call, struct handle *handle)
{
    struct group *group = handle_new(group_type, &kind, &handle->context->handle);
    if (group && !call_begin(call, handle))
        Py_CLEAR(group);
    return group;
}

/* The program's function that takes this rank's bytes, and returns those of all ranks. */
struct all_gather {
    PyObject *function;
    struct call *call;
    size_t ranks;
};

static bool gather_in_python(const struct all_gather *gather, const void *own, char *all,
                             size_t len)
{
    PyObject *pieces = PyObject_CallFunction(gather->function, "y#", own, (Py_ssize_t)len);
    bool is_whole = pieces && PySequence_Size(pieces) == (Py_ssize_t)gather->ranks;
    for (size_t rank = 0, got; is_whole && rank < gather->ranks; rank++) {
        PyObject *piece = PySequence_GetItem(pieces, (Py_ssize_t)rank);
        is_whole =
            piece && copy_bytes(piece, "a rank's piece", all + rank * len, len, &got) && got == len;
        Py_XDECREF(piece);
    }
    Py_XDECREF(pieces);
    if (!is_whole && !PyErr_Occurred())
        fail(VB_EINVAL, "argument",
             "`all_gather` must return the %zu bytes that each of the %zu ranks gave it", len,
             gather->ranks);
    return is_whole;
}

static int all_gather(void *user, const void *own, void *all, size_t len)
{
    const struct all_gather *gather = user;
    struct call *call = gather->call;
    PyEval_RestoreThread(call->thread);
    call->has_raised = call->has_raised || !gather_in_python(gather, own, all, len);
    PyEval_SaveThread();
    return call->has_raised ? -1 : 0;
}

/* Gives a reference to bytes, unless @object is None. */
static int to_path(PyObject *object, PyObject **path)
{
    return object == Py_None || PyUnicode_FSConverter(object, path);
}

static PyObject *join(PyObject *self, PyObject *args, PyObject *keywords, PyObject **path)
{
    vb_group_options o = {.size = sizeof o, .depth = DEFAULT_DEPTH};
    struct optional rank = {0};
    PyObject *function = Py_None;
    if (!PARSE(args, keywords, "|O&$O&O&zOO&O&:join",
               ("rendezvous", "rank", "size", "key", "all_gather", "depth", "timeout"), to_path,
               path, to_optional, &rank, to_option32, &o.ranks, &o.key, &function, to_option32,
               &o.depth, to_timeout_ms, &o.timeout_ms))
        return NULL;
    if (rank.is_given != (o.ranks > 0) || (rank.is_given && rank.value >= o.ranks))
        return fail(VB_EINVAL, "argument",
                    "join() takes `rank` and `size` together, and a rank below the size");
    o.rank = rank.value;
    o.rendezvous = *path ? PyBytes_AsString(*path) : NULL;

    struct handle *context = (struct handle *)self;
    struct call call;
    struct group *group = begin(&call, context);
    if (!group)
        return NULL;
    struct all_gather gather = {function, &call, o.ranks};
    vb_group **raw = (vb_group **)&group->handle.raw;
    return finish(group, &call,
                  function == Py_None
                      ? vb_group_join(context->raw, &o, raw)
                      : vb_group_join_with(context->raw, &o, all_gather, &gather, raw));
}

static PyObject *join_method(PyObject *self, PyObject *args, PyObject *keywords)
{
    PyObject *path = NULL, *group = join(self, args, keywords, &path);
    Py_XDECREF(path);
    return group;
}

const PyMethodDef join_methods[] = {
    {"join", WITH_KEYWORDS(join_method),
     "join($self, /, rendezvous=None, *, rank=None, size=None, key=None, all_gather=None, "
     "depth=None, timeout=None)\n--\n\n"
     "Join a job, and return its Group.\n\n"
     "Under `verbena run -n`, mpirun or srun it needs no argument. Otherwise `rendezvous` is\n"
     "rank 0's \"host:port\" or a shared directory, and `key` is a secret that all ranks hold.\n"
     "Or give `all_gather`, such as comm.allgather of mpi4py: it takes this rank's bytes, and\n"
     "returns a sequence with those of every rank."},
    {0}};

static int to_color(PyObject *object, int *color)
{
    if (object == Py_None)
        return true;
    if (!PyArg_Parse(object, "i", color))
        return false;
    return *color >= 0 ||
           fail(VB_EINVAL, "argument", "a color is 0 or more, or None for no part; not %d", *color);
}

static PyObject *split_method(PyObject *self, PyObject *args, PyObject *keywords)
{
    int color = VB_NO_PART, order = 0;
    vb_op op = {.size = sizeof op};
    if (!PARSE(args, keywords, "O&|i$O&:split", ("color", "order", "timeout"), to_color, &color,
               &order, to_timeout_ms, &op.timeout_ms))
        return NULL;
    struct handle *whole = (struct handle *)self;
    struct call call;
    struct group *part = begin(&call, whole);
    if (!part)
        return NULL;
    return finish(part, &call,
                  vb_group_split(whole->raw, color, order, &op, (vb_group **)&part->handle.raw));
}

static PyObject *ep_method(PyObject *self, PyObject *args, PyObject *keywords)
{
    struct handle *group = (struct handle *)self, *endpoint;
    int rank;
    if (!PARSE(args, keywords, "O&:ep", ("rank"), to_rank, &rank) ||
        !(endpoint = endpoint_new(group)))
        return NULL;
    struct call call;
    if (!call_begin(&call, group) ||
        !call_end(&call, vb_group_ep(group->raw, rank, (vb_ep **)&endpoint->raw)))
        Py_CLEAR(endpoint);
    return (PyObject *)endpoint;
}

static PyObject *flush_method(PyObject *self, PyObject *args, PyObject *keywords)
{
    struct handle *group = (struct handle *)self;
    vb_op op = {.size = sizeof op};
    struct call call;
    if (!PARSE(args, keywords, "|$O&:flush", ("timeout"), to_timeout_ms, &op.timeout_ms) ||
        !call_begin(&call, group) || !call_end(&call, vb_group_flush(group->raw, &op)) ||
        !events_collect(group->context))
        return NULL;
    return Py_NewRef(Py_None);
}

static PyObject *get_rank(PyObject *self, void *unused)
{
    (void)unused;
    return PyLong_FromLong(((struct group *)self)->rank);
}

static PyObject *get_size(PyObject *self, void *unused)
{
    (void)unused;
    return PyLong_FromLong(((struct group *)self)->size);
}

static const PyMethodDef methods[] = {
    {"ep", WITH_KEYWORDS(ep_method),
     "ep($self, /, rank)\n--\n\n"
     "Return the Endpoint for `rank`. It connects on first use, and closes with the group."},
    {"split", WITH_KEYWORDS(split_method),
     "split($self, /, color, order=0, *, timeout=None)\n--\n\n"
     "Split the group into a part for each `color`, and return this rank's. This is collective.\n\n"
     "A rank whose color is None gets None. The ranks of a part are numbered by `order`."},
    {"flush", WITH_KEYWORDS(flush_method),
     "flush($self, /, *, timeout=None)\n--\n\nFlush the endpoints of all ranks."},
    {0}};

static PyGetSetDef properties[] = {{"rank", get_rank, NULL, "This process's rank, from 0.", NULL},
                                   {"size", get_size, NULL, "The number of ranks.", NULL},
                                   {0}};

bool group_init(PyObject *module)
{
    group_type = type_create(
        module,
        &(struct type_spec){
            .name = "verbena.Group",
            .doc = "The ranks of a job. See Context.join().\n\n"
                   "Every rank makes the same collective calls in the same order. If one dies,\n"
                   "times out or makes another call, they fail on all ranks from then on.",
            .size = sizeof(struct group),
            .base = handle_type,
            .methods = {methods, group_message_methods, collective_methods, reduction_methods},
            .slots = {{Py_tp_getset, properties}, {Py_tp_dealloc, handle_dealloc}}});
    return group_type;
}
