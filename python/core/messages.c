/* Sending and receiving: the methods of Endpoint, Group and Membership. */
#include "endpoint.h"
#include "events.h"
#include "group.h"
#include "multicast.h"

enum {
    SHORT_MAX = 8192 /* Copying so much costs less than asking for the length first. */
};

static void set_tag(struct operation *op, struct optional tag)
{
    op->options.flags |= tag.is_given ? VB_TAGGED : 0;
    op->options.tag = tag.value;
}

/* No tag means any. */
static void set_wanted_tag(struct operation *op, struct optional tag)
{
    op->options.flags |= VB_TAGGED;
    op->options.tag = tag.value;
    op->options.ignore = tag.is_given ? op->options.ignore : VB_ANY_TAG;
}

static int to_source(PyObject *object, int *rank)
{
    return object == Py_None || to_rank(object, rank);
}

/* Parsing would take a tenth of a short message's time. */
static PyObject *only_argument(PyObject *args, PyObject *keywords)
{
    return !keywords && Py_SIZE(args) == 1 ? PyTuple_GetItem(args, 0) : NULL;
}

static bool prepare_send(struct operation *op, PyObject *args, PyObject *keywords)
{
    PyObject *data = only_argument(args, keywords);
    struct optional tag = {0};
    if (!data && !PARSE(args, keywords, "O|$O&O&:send", ("data", "tag", "timeout"), &data,
                        to_optional, &tag, TIMEOUT(op)))
        return false;
    set_tag(op, tag);
    return operation_hold(op, &op->data, data, READS);
}

static bool prepare_group_send(struct operation *op, PyObject *args, PyObject *keywords)
{
    PyObject *data;
    op->options.flags |= VB_TAGGED;
    return PARSE(args, keywords, "OO&|$O&O&:send", ("data", "rank", "tag", "timeout"), &data,
                 to_rank, &op->rank, to_u64, &op->options.tag, TIMEOUT(op)) &&
           operation_hold(op, &op->data, data, READS);
}

static bool prepare_multicast_send(struct operation *op, PyObject *args, PyObject *keywords)
{
    PyObject *data;
    return PARSE(args, keywords, "O|$O&:send", ("data", "timeout"), &data, TIMEOUT(op)) &&
           operation_hold(op, &op->data, data, READS);
}

static int submit_send(struct operation *op)
{
    return vb_send(op->handle->raw, op->data.base, op->data.len, operation_options(op));
}

/* Releasing the GIL would take longer than a short send, and could lose it for milliseconds. */
static PyObject *send_at_once_or_wait(struct operation *op)
{
    struct handle *handle = op->handle;
    if (!handle_check(handle))
        return NULL;
    if (!operation_options(op) && vb_try_send(handle->raw, op->data.base, op->data.len) == 0) {
        events_note_call(handle->context, PyThreadState_Get());
        return Py_NewRef(Py_None);
    }
    struct call call;
    return call_begin(&call, handle) && call_end(&call, submit_send(op)) ? Py_NewRef(Py_None)
                                                                         : NULL;
}

static int submit_group_send(struct operation *op)
{
    return vb_group_send(op->handle->raw, op->rank, op->data.base, op->data.len, &op->options);
}

/* For a receive with no buffer. Several may be open, so an async one cannot be tried twice. */
static bool prepare_bytes(struct operation *op)
{
    op->options.flags |= operation_is_async(op) ? VB_ALLOC : 0;
    op->out.base = (char *)&op->message;
    return true;
}

static bool prepare_recv(struct operation *op, PyObject *args, PyObject *keywords)
{
    struct optional tag = {0};
    if ((keywords || Py_SIZE(args)) &&
        !PARSE(args, keywords, "|$O&O&:recv", ("tag", "timeout"), to_optional, &tag, TIMEOUT(op)))
        return false;
    set_tag(op, tag);
    return prepare_bytes(op);
}

static bool prepare_recv_into(struct operation *op, PyObject *args, PyObject *keywords)
{
    PyObject *buffer = only_argument(args, keywords);
    struct optional tag = {0};
    if (!buffer && !PARSE(args, keywords, "O|$O&O&:recv_into", ("buffer", "tag", "timeout"),
                          &buffer, to_optional, &tag, TIMEOUT(op)))
        return false;
    set_tag(op, tag);
    return operation_hold(op, &op->out, buffer, WRITES);
}

static bool prepare_recv_tagged(struct operation *op, PyObject *args, PyObject *keywords)
{
    struct optional tag = {0};
    if (!PARSE(args, keywords, "|$O&O&O&:recv_tagged", ("tag", "ignore", "timeout"), to_optional,
               &tag, to_u64, &op->options.ignore, TIMEOUT(op)))
        return false;
    set_wanted_tag(op, tag);
    return prepare_bytes(op);
}

static bool prepare_recv_tagged_into(struct operation *op, PyObject *args, PyObject *keywords)
{
    PyObject *buffer;
    struct optional tag = {0};
    if (!PARSE(args, keywords, "O|$O&O&O&:recv_tagged_into", ("buffer", "tag", "ignore", "timeout"),
               &buffer, to_optional, &tag, to_u64, &op->options.ignore, TIMEOUT(op)))
        return false;
    set_wanted_tag(op, tag);
    return operation_hold(op, &op->out, buffer, WRITES);
}

static bool prepare_group_recv(struct operation *op, PyObject *args, PyObject *keywords)
{
    struct optional tag = {0};
    op->rank = VB_ANY_RANK;
    if (!PARSE(args, keywords, "|O&$O&O&O&:recv", ("rank", "tag", "ignore", "timeout"), to_source,
               &op->rank, to_optional, &tag, to_u64, &op->options.ignore, TIMEOUT(op)))
        return false;
    set_wanted_tag(op, tag);
    return prepare_bytes(op);
}

static bool prepare_group_recv_into(struct operation *op, PyObject *args, PyObject *keywords)
{
    PyObject *buffer;
    struct optional tag = {0};
    op->rank = VB_ANY_RANK;
    if (!PARSE(args, keywords, "O|O&$O&O&O&:recv_into",
               ("buffer", "rank", "tag", "ignore", "timeout"), &buffer, to_source, &op->rank,
               to_optional, &tag, to_u64, &op->options.ignore, TIMEOUT(op)))
        return false;
    set_wanted_tag(op, tag);
    return operation_hold(op, &op->out, buffer, WRITES);
}

static bool prepare_multicast_recv(struct operation *op, PyObject *args, PyObject *keywords)
{
    return PARSE(args, keywords, "|$O&:recv", ("timeout"), TIMEOUT(op)) && prepare_bytes(op);
}

/* An async receive's envelope comes from its event, which another thread may take at once. */
static vb_envelope *envelope_of(struct operation *op)
{
    return operation_is_async(op) ? NULL : &op->envelope;
}

static size_t *length_of(struct operation *op)
{
    return operation_is_async(op) ? NULL : &op->envelope.len;
}

static int submit_recv(struct operation *op)
{
    return vb_recv(op->handle->raw, op->out.base, op->out.len, length_of(op),
                   operation_options(op));
}

static int submit_recv_tagged(struct operation *op)
{
    return vb_recv_tagged(op->handle->raw, op->out.base, op->out.len, envelope_of(op),
                          &op->options);
}

static int submit_group_recv(struct operation *op)
{
    return vb_group_recv(op->handle->raw, op->rank, op->out.base, op->out.len, envelope_of(op),
                         &op->options);
}

static int submit_multicast_recv(struct operation *op)
{
    return vb_multicast_recv(op->handle->raw, op->out.base, op->out.len, length_of(op), &op->source,
                             &op->options);
}

/* Receive into @buf. Gives 1 if the message is longer, and so stays queued. */
static int try_receive(struct operation *op, char *buf, size_t capacity)
{
    struct call call;
    op->out.base = buf;
    op->out.len = capacity;
    if (!call_begin(&call, op->handle))
        return -1;
    int rc = op->spec->submit(op);
    bool is_longer = rc == VB_ERANGE && op->envelope.len > capacity && !call.has_raised;
    return call_end(&call, is_longer ? 0 : rc) ? is_longer : -1;
}

/* A long message goes straight into the bytes object, with no copy. */
static PyObject *receive_bytes(struct operation *op)
{
    char short_message[SHORT_MAX], *buf = short_message;
    PyObject *bytes = NULL;
    int rc = try_receive(op, buf, sizeof short_message);
    /* Another thread may take the message between two tries. */
    while (rc > 0) {
        Py_XDECREF(bytes);
        if (!(bytes = PyBytes_FromStringAndSize(NULL, (Py_ssize_t)op->envelope.len)))
            return NULL;
        rc = try_receive(op, buf = PyBytes_AsString(bytes), op->envelope.len);
    }
    if (rc == 0 && bytes && op->envelope.len == op->out.len)
        return bytes;
    PyObject *copy = rc < 0 ? NULL : PyBytes_FromStringAndSize(buf, (Py_ssize_t)op->envelope.len);
    Py_XDECREF(bytes);
    return copy;
}

static PyObject *allocated_bytes(struct operation *op)
{
    return PyBytes_FromStringAndSize(op->message, (Py_ssize_t)op->envelope.len);
}

static PyObject *length_result(struct operation *op)
{
    return PyLong_FromUnsignedLongLong(op->envelope.len);
}

/* These take their first field, which may be NULL after a failure. */
static PyObject *with_tag(const struct operation *op, const char *type, PyObject *first)
{
    int rank = op->envelope.rank;
    return !first ? NULL
                  : call_python("_messages", type, "(NKN)", first,
                                (unsigned long long)op->envelope.tag,
                                rank < 0 ? Py_NewRef(Py_None) : PyLong_FromLong(rank));
}

static PyObject *with_source(const struct operation *op, PyObject *data)
{
    const vb_source *source = &op->source;
    return !data ? NULL
                 : call_python("_messages", "Datagram", "(Ny#INNN)", data, source->gid,
                               (Py_ssize_t)sizeof source->gid, source->qpn,
                               source->is_numbered ? PyLong_FromUnsignedLong(source->sequence)
                                                   : Py_NewRef(Py_None),
                               PyBool_FromLong(source->is_own_host),
                               PyBool_FromLong(source->is_self));
}

static PyObject *envelope_result(struct operation *op)
{
    return with_tag(op, "Envelope", length_result(op));
}

static PyObject *allocated_message(struct operation *op)
{
    return with_tag(op, "Message", allocated_bytes(op));
}

static PyObject *receive_message(struct operation *op)
{
    return with_tag(op, "Message", receive_bytes(op));
}

static PyObject *allocated_datagram(struct operation *op)
{
    return with_source(op, allocated_bytes(op));
}

static PyObject *receive_datagram(struct operation *op)
{
    return with_source(op, receive_bytes(op));
}

/* A receive from any rank belongs to this rank's own endpoint. */
static int cancel_in_group(struct operation *op)
{
    vb_group *group = op->handle->raw;
    vb_ep *ep;
    int rc = vb_group_ep(group, op->rank == VB_ANY_RANK ? vb_group_rank(group) : op->rank, &ep);
    return rc < 0 ? rc : vb_cancel(ep, op->options.user);
}

#define ON_ENDPOINT operation_cancel_on_endpoint
FAST_OPERATION(send, READS, prepare_send, submit_send, NULL, ON_ENDPOINT, send_at_once_or_wait)
OPERATION(recv, prepare_recv, submit_recv, allocated_bytes, ON_ENDPOINT, receive_bytes)
FAST_OPERATION(recv_into, WRITES, prepare_recv_into, submit_recv, length_result, ON_ENDPOINT, NULL)
OPERATION(recv_tagged, prepare_recv_tagged, submit_recv_tagged, allocated_message, ON_ENDPOINT,
          receive_message)
OPERATION(recv_tagged_into, prepare_recv_tagged_into, submit_recv_tagged, envelope_result,
          ON_ENDPOINT, NULL)
OPERATION(group_send, prepare_group_send, submit_group_send, NULL, cancel_in_group, NULL)
OPERATION(group_recv, prepare_group_recv, submit_group_recv, allocated_message, cancel_in_group,
          receive_message)
OPERATION(group_recv_into, prepare_group_recv_into, submit_group_recv, envelope_result,
          cancel_in_group, NULL)
OPERATION(multicast_send, prepare_multicast_send, submit_send, NULL, ON_ENDPOINT, NULL)
OPERATION(multicast_recv, prepare_multicast_recv, submit_multicast_recv, allocated_datagram,
          ON_ENDPOINT, receive_datagram)

const PyMethodDef endpoint_message_methods[] = {
    METHODS_WITH("send", send, ", data", ", tag=None",
                 "Send a buffer, array or tensor as one message. It arrives whole and in order.\n\n"
                 "This returns once `data` may be reused, which for a large message is when the\n"
                 "peer receives it. With a `tag` of 64 bits, only a tagged receive matches it."),
    METHODS_WITH("recv", recv, "", ", tag=None",
                 "Return the next message with no tag, or the next with `tag`, as bytes.\n\n"
                 "After the last message of a peer that has closed, it raises ClosedError."),
    METHODS_WITH("recv_into", recv_into, ", buffer", ", tag=None",
                 "Receive as recv() does into the start of `buffer`, and return the length in "
                 "bytes.\n\nA longer message raises RangeError, and stays queued."),
    METHODS_WITH("recv_tagged", recv_tagged, "", ", tag=None, ignore=0",
                 "Return the next Message whose tag equals `tag` in all bits but those of "
                 "`ignore`.\n\nWithout `tag`, any tagged message matches."),
    METHODS_WITH("recv_tagged_into", recv_tagged_into, ", buffer", ", tag=None, ignore=0",
                 "Receive as recv_tagged() does into the start of `buffer`, and return an "
                 "Envelope."),
    {0}};

const PyMethodDef group_message_methods[] = {
    METHODS_WITH("send", group_send, ", data, rank", ", tag=0",
                 "Send a tagged message to `rank`, as Endpoint.send() does."),
    METHODS_WITH("recv", group_recv, ", rank=None", ", tag=None, ignore=0",
                 "Return the next tagged Message from `rank`, or for None from any rank.\n\n"
                 "Its tag equals `tag` in all bits but those of `ignore`. For None, any matches."),
    METHODS_WITH("recv_into", group_recv_into, ", buffer, rank=None", ", tag=None, ignore=0",
                 "Receive as recv() does into the start of `buffer`, and return an Envelope."),
    {0}};

const PyMethodDef multicast_message_methods[] = {
    METHODS("send", multicast_send, ", data",
            "Send one packet to every member. It may be lost, repeated or reordered."),
    METHODS("recv", multicast_recv, "", "Return the next Datagram."),
    {0}};
