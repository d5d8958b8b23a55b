/* The methods of Endpoint for puts, gets, lists, atomics and flushing. */
#include "endpoint.h"
#include "events.h"
#include "pieces.h"

static int to_notification(PyObject *object, vb_op *options)
{
    if (object == Py_None)
        return true;
    options->flags |= VB_NOTIFY;
    return to_u64(object, &options->value);
}

static bool prepare_put(struct operation *op, PyObject *args, PyObject *keywords)
{
    PyObject *data;
    return PARSE(args, keywords, "OO&|O&$O&O&:put", ("data", "key", "offset", "notify", "timeout"),
                 &data, to_key, &op->key, to_u64, &op->offset, to_notification, &op->options,
                 TIMEOUT(op)) &&
           operation_hold(op, &op->data, data, READS);
}

static int submit_put(struct operation *op)
{
    return vb_put(op->handle->raw, op->data.base, op->data.len, op->key.bytes, op->offset,
                  operation_options(op));
}

static bool prepare_get(struct operation *op, PyObject *args, PyObject *keywords)
{
    PyObject *buffer;
    return PARSE(args, keywords, "OO&|O&$O&:get", ("buffer", "key", "offset", "timeout"), &buffer,
                 to_key, &op->key, to_u64, &op->offset, TIMEOUT(op)) &&
           operation_hold(op, &op->out, buffer, WRITES);
}

static int submit_get(struct operation *op)
{
    return vb_get(op->handle->raw, op->out.base, op->out.len, op->key.bytes, op->offset,
                  operation_options(op));
}

static bool prepare_put_list(struct operation *op, PyObject *args, PyObject *keywords)
{
    PyObject *data, *local, *remote, *lengths;
    return PARSE(args, keywords, "OO&OOO|$O&O&:put_list",
                 ("data", "key", "local", "remote", "lengths", "notify", "timeout"), &data, to_key,
                 &op->key, &local, &remote, &lengths, to_notification, &op->options, TIMEOUT(op)) &&
           operation_hold(op, &op->data, data, READS) &&
           pieces_make(op, &op->data, local, remote, lengths);
}

static int submit_put_list(struct operation *op)
{
    return vb_put_list(op->handle->raw, op->scratch, op->count, op->key.bytes, &op->options);
}

static bool prepare_get_list(struct operation *op, PyObject *args, PyObject *keywords)
{
    PyObject *buffer, *local, *remote, *lengths;
    return PARSE(args, keywords, "OO&OOO|$O&:get_list",
                 ("buffer", "key", "local", "remote", "lengths", "timeout"), &buffer, to_key,
                 &op->key, &local, &remote, &lengths, TIMEOUT(op)) &&
           operation_hold(op, &op->out, buffer, WRITES) &&
           pieces_make(op, &op->out, local, remote, lengths);
}

static int submit_get_list(struct operation *op)
{
    return vb_get_list(op->handle->raw, op->scratch, op->count, op->key.bytes, &op->options);
}

static bool prepare_fetch_add(struct operation *op, PyObject *args, PyObject *keywords)
{
    return PARSE(args, keywords, "O&O&O&|$O&:fetch_add", ("key", "offset", "addend", "timeout"),
                 to_key, &op->key, to_u64, &op->offset, to_wrapped_u64, &op->operand, TIMEOUT(op));
}

static int submit_fetch_add(struct operation *op)
{
    return vb_fetch_add(op->handle->raw, op->operand, &op->value, op->key.bytes, op->offset,
                        operation_options(op));
}

static bool prepare_compare_swap(struct operation *op, PyObject *args, PyObject *keywords)
{
    return PARSE(args, keywords, "O&O&O&O&|$O&:compare_swap",
                 ("key", "offset", "expected", "desired", "timeout"), to_key, &op->key, to_u64,
                 &op->offset, to_wrapped_u64, &op->operand, to_wrapped_u64, &op->desired,
                 TIMEOUT(op));
}

static int submit_compare_swap(struct operation *op)
{
    return vb_compare_swap(op->handle->raw, op->operand, op->desired, &op->value, op->key.bytes,
                           op->offset, operation_options(op));
}

static bool prepare_notification(struct operation *op, PyObject *args, PyObject *keywords)
{
    return PARSE(args, keywords, "|$O&:recv_notification", ("timeout"), TIMEOUT(op));
}

static int submit_notification(struct operation *op)
{
    return vb_recv_notification(op->handle->raw, &op->value, operation_options(op));
}

static bool prepare_flush(struct operation *op, PyObject *args, PyObject *keywords)
{
    return PARSE(args, keywords, "|$O&:flush", ("timeout"), TIMEOUT(op));
}

static int submit_flush(struct operation *op)
{
    return vb_flush(op->handle->raw, operation_options(op));
}

/* The requests before it have ended, and should let go of their buffers. */
static PyObject *flush_and_collect(struct operation *op)
{
    struct call call;
    if (!call_begin(&call, op->handle) || !call_end(&call, submit_flush(op)) ||
        !events_collect(op->handle->context))
        return NULL;
    return Py_NewRef(Py_None);
}

#define ONE_SIDED(name, result) \
    OPERATION(name, prepare_##name, submit_##name, result, operation_cancel_on_endpoint, NULL)
ONE_SIDED(put, NULL)
ONE_SIDED(get, NULL)
ONE_SIDED(put_list, NULL)
ONE_SIDED(get_list, NULL)
ONE_SIDED(fetch_add, operation_value)
ONE_SIDED(compare_swap, operation_value)
ONE_SIDED(notification, operation_value)
OPERATION(flush, prepare_flush, submit_flush, NULL, operation_cancel_on_endpoint, flush_and_collect)

const PyMethodDef one_sided_methods[] = {
    METHODS_WITH(
        "put", put, ", data, key, offset=0", ", notify=None",
        "Write `data` at byte `offset` of the peer's memory that `key` names.\n\n"
        "This returns once `data` may be reused; flush() confirms that it has arrived. A\n"
        "later send is ordered after it. The peer's recv_notification() returns `notify`,\n"
        "a number of 64 bits, once the data is there."),
    METHODS("get", get, ", buffer, key, offset=0",
            "Fill `buffer` from byte `offset` of the peer's memory that `key` names."),
    METHODS_WITH("put_list", put_list, ", data, key, local, remote, lengths", ", notify=None",
                 "Write many pieces as one put(), on every rail.\n\n"
                 "Piece i has lengths[i] bytes, and goes from byte local[i] of `data` to byte\n"
                 "remote[i] of the peer's memory. These are arrays or sequences of integers, and\n"
                 "`lengths` may be one number for all. Every piece is checked before any moves."),
    METHODS("get_list", get_list, ", buffer, key, local, remote, lengths",
            "Read many pieces into `buffer` as one get(). They are given as for put_list()."),
    METHODS("fetch_add", fetch_add, ", key, offset, addend",
            "Add to the aligned 64-bit word at `offset`, and return its old value, unsigned."),
    METHODS("compare_swap", compare_swap, ", key, offset, expected, desired",
            "Replace the word at `offset` if it holds `expected`, and return its old value."),
    METHODS("recv_notification", notification, "",
            "Wait for the peer's next put with `notify` to arrive, and return that number."),
    METHODS("flush", flush, "",
            "Wait until every earlier send, put, get and atomic is complete at the peer's host."),
    {0}};
