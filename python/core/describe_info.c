/* What contexts, endpoints and memberships tell about themselves. */
#include "describe.h"
#include "handle.h"

#define RECORD_OF(at, field) ((const void *)((const char *)(at) - (field)->offset))

static PyObject *read_option(const void *at, const struct field *field)
{
    return *(const uint32_t *)at == VB_GIVEN(0) ? PyLong_FromLong(0)
                                                : read_number_or_none(at, field);
}

static PyObject *read_switch(const void *at, const struct field *Py_UNUSED(field))
{
    uint32_t value = *(const uint32_t *)at;
    return value ? PyBool_FromLong(value != VB_GIVEN(0)) : Py_NewRef(Py_None);
}

static PyObject *read_private_data(const void *at, const struct field *field)
{
    const vb_ep_info *info = RECORD_OF(at, field);
    return PyBytes_FromStringAndSize(info->data, info->data_len);
}

static PyObject *read_guids(const void *at, const struct field *Py_UNUSED(field))
{
    PyObject *list = PyList_New(0);
    for (const uint64_t *guid = *(const uint64_t *const *)at; list && guid && *guid; guid++)
        append_or_clear(&list, PyLong_FromUnsignedLongLong(*guid));
    return list;
}

static PyObject *read_endpoints(const void *at, const struct field *field)
{
    const vb_status *status = RECORD_OF(at, field);
    PyObject *list = PyList_New(0);
    for (uint64_t i = 0; list && i < status->endpoint_count; i++)
        append_or_clear(&list, read_record(&status->endpoints[i], field));
    return list;
}

static const struct field options_fields[] = {
    FIELD(vb_options, ports, read_text_or_none),
    FIELD(vb_options, methods, read_text_or_none),
    FIELD(vb_options, queues, read_text_or_none),
    FIELD(vb_options, transports, read_text_or_none),
    FIELD(vb_options, tcp_ports, read_text_or_none),
    FIELD(vb_options, intake_bytes, read_number_or_none),
    FIELD(vb_options, timeout_ms, read_option),
    FIELD(vb_options, spin_us, read_option),
    FIELD(vb_options, zero_copy_bytes, read_number_or_none),
    FIELD(vb_options, stripe_bytes, read_number_or_none),
    FIELD(vb_options, traffic_class, read_option),
    FIELD(vb_options, service_level, read_option),
    FIELD(vb_options, pkey, read_option),
    FIELD(vb_options, ack_timeout, read_option),
    FIELD(vb_options, mtu, read_option),
    FIELD(vb_options, rails, read_option),
    FIELD(vb_options, relaxed_ordering, read_switch),
    {0},
};
static const struct layout options_layout = {"Options", options_fields};

static const struct field rail_fields[] = {
    FIELD(vb_rail, device, read_text),
    FIELD(vb_rail, port, read_number),
    FIELD(vb_rail, guid, read_number),
    FIELD(vb_rail, peer_guid, read_number),
    FIELD(vb_rail, gid, read_gid),
    FIELD(vb_rail, peer_gid, read_gid),
    FIELD(vb_rail, gid_index, read_number),
    FIELD(vb_rail, mtu, read_number),
    FIELD(vb_rail, peer_mtu, read_number),
    FIELD(vb_rail, service_level, read_number),
    FIELD(vb_rail, traffic_class, read_number),
    FIELD(vb_rail, pkey, read_number),
    FIELD(vb_rail, ack_timeout, read_number),
    FIELD(vb_rail, bytes, read_number),
    {0},
};
static const struct layout rail_layout = {"Rail", rail_fields};

static const struct field endpoint_fields[] = {
    FIELD(vb_ep_info, id, read_number),
    FIELD(vb_ep_info, peer, read_text),
    FIELD(vb_ep_info, rank, read_index),
    FIELD(vb_ep_info, state, read_text),
    FIELD(vb_ep_info, failure, read_text_or_none),
    FIELD(vb_ep_info, transport, read_text_or_none),
    FIELD(vb_ep_info, method, read_text_or_none),
    FIELD(vb_ep_info, queues, read_text_or_none),
    FIELD(vb_ep_info, notes, read_texts, "\n"),
    FIELD(vb_ep_info, data, read_private_data),
    FIELD(vb_ep_info, peer_guids, read_guids),
    FIELD(vb_ep_info, rails, read_records, &rail_layout),
    FIELD(vb_ep_info, bytes_sent, read_number),
    FIELD(vb_ep_info, bytes_received, read_number),
    FIELD(vb_ep_info, collective_bytes_sent, read_number),
    FIELD(vb_ep_info, collective_bytes_received, read_number),
    FIELD(vb_ep_info, bytes_carried, read_number),
    FIELD(vb_ep_info, credits, read_number),
    FIELD(vb_ep_info, credits_max, read_number),
    FIELD(vb_ep_info, window_bytes, read_number),
    FIELD(vb_ep_info, window_bytes_max, read_number),
    FIELD(vb_ep_info, open_operations, read_number),
    FIELD(vb_ep_info, open_receives, read_number),
    FIELD(vb_ep_info, waiting_messages, read_number),
    FIELD(vb_ep_info, recoveries, read_number),
    FIELD(vb_ep_info, retries, read_number),
    FIELD(vb_ep_info, connect_retries, read_number),
    {0},
};
static const struct layout endpoint_layout = {"EndpointInfo", endpoint_fields};

static const struct field membership_fields[] = {
    FIELD(vb_multicast_info, device, read_text),
    FIELD(vb_multicast_info, port, read_number),
    FIELD(vb_multicast_info, mtu, read_number),
    FIELD(vb_multicast_info, mgid, read_gid),
    FIELD(vb_multicast_info, mlid, read_number),
    FIELD(vb_multicast_info, gid, read_gid),
    FIELD(vb_multicast_info, qpn, read_number),
    FIELD(vb_multicast_info, service_level, read_number),
    FIELD(vb_multicast_info, buffers, read_number),
    FIELD(vb_multicast_info, sent, read_number),
    FIELD(vb_multicast_info, received, read_number),
    FIELD(vb_multicast_info, withheld, read_number),
    FIELD(vb_multicast_info, overflowed, read_number),
    FIELD(vb_multicast_info, rejoins, read_number),
    {0},
};
static const struct layout membership_layout = {"MembershipInfo", membership_fields};

static const struct field call_fields[] = {
    FIELD(vb_blocked_call, name, read_text),
    FIELD(vb_blocked_call, reason, read_text),
    FIELD(vb_blocked_call, text, read_text),
    FIELD(vb_blocked_call, waited_ns, read_number),
    FIELD(vb_blocked_call, thread_id, read_int32),
    NAMED_FIELD("endpoint", vb_blocked_call, ep, read_record, &endpoint_layout),
    {0},
};
static const struct layout call_layout = {"BlockedCall", call_fields};

static const struct field status_fields[] = {
    FIELD(vb_status, pid, read_int32),
    FIELD(vb_status, uid, read_number),
    FIELD(vb_status, program, read_text),
    FIELD(vb_status, context, read_number),
    NAMED_FIELD("code", vb_status, status, read_int32),
    FIELD(vb_status, problem, read_text_or_none),
    FIELD(vb_status, unix_ns, read_number),
    FIELD(vb_status, settings, read_texts, " "),
    FIELD(vb_status, endpoints, read_endpoints, &endpoint_layout),
    FIELD(vb_status, calls, read_records, &call_layout),
    {0},
};
static const struct layout status_layout = {"Status", status_fields};

/* After call_end() no other thread can close a handle until this one gives up the GIL. */

static PyObject *get_options(PyObject *self, void *Py_UNUSED(closure))
{
    struct handle *context = (struct handle *)self;
    const vb_options *options;
    struct call call;
    if (!call_begin(&call, context) || !call_end(&call, vb_ctx_query(context->raw, &options)))
        return NULL;
    return build_description(copy_out(read_record, options, &options_layout));
}

static PyObject *endpoint_info(PyObject *self, PyObject *Py_UNUSED(args))
{
    struct handle *endpoint = (struct handle *)self;
    const vb_ep_info *info;
    struct call call;
    if (!call_begin(&call, endpoint) || !call_end(&call, vb_ep_query(endpoint->raw, &info)))
        return NULL;
    return build_description(copy_out(read_record, info, &endpoint_layout));
}

static PyObject *membership_info(PyObject *self, PyObject *Py_UNUSED(args))
{
    struct handle *member = (struct handle *)self;
    const vb_multicast_info *info;
    struct call call;
    if (!call_begin(&call, member) || !call_end(&call, vb_multicast_query(member->raw, &info)))
        return NULL;
    return build_description(copy_out(read_record, info, &membership_layout));
}

static PyObject *context_status(PyObject *self, PyObject *Py_UNUSED(args))
{
    struct handle *context = (struct handle *)self;
    const vb_status *status;
    struct call call;
    if (!call_begin(&call, context) || !call_end(&call, vb_ctx_status(context->raw, &status)))
        return NULL;
    PyObject *copy = copy_out(read_record, status, &status_layout);
    vb_status_free(status);
    return build_description(copy);
}

static PyObject *query_status(PyObject *Py_UNUSED(module), PyObject *args)
{
    uint32_t pid = 0, timeout_ms = 0;
    if (!PyArg_ParseTuple(args, "O&O&:status", to_option32, &pid, to_timeout_ms, &timeout_ms))
        return NULL;

    const vb_status *list;
    PyThreadState *thread = PyEval_SaveThread();
    int rc =
        vb_status_query(VB_STATUS_OPTIONS(.pid = (int32_t)pid, .timeout_ms = timeout_ms), &list);
    PyEval_RestoreThread(thread);
    if (rc < 0)
        return fail_as_library(rc);
    PyObject *copy = copy_out(read_records, list, &status_layout);
    vb_status_free(list);
    return build_description(copy);
}

PyGetSetDef context_info_properties[] = {
    {"options", get_options, NULL, "The Options that are in force.", NULL}, {0}};

const PyMethodDef context_info_methods[] = {
    {"status", context_status, METH_NOARGS,
     "status($self, /)\n--\n\nDescribe its endpoints and the calls that are blocked, as a Status."},
    {0}};

const PyMethodDef endpoint_info_methods[] = {
    {"info", endpoint_info, METH_NOARGS,
     "info($self, /)\n--\n\nDescribe its peer, transport, rails and counters, as an EndpointInfo."},
    {0}};

const PyMethodDef membership_info_methods[] = {
    {"info", membership_info, METH_NOARGS,
     "info($self, /)\n--\n\nDescribe its group, port and counters, as a MembershipInfo."},
    {0}};

PyMethodDef status_functions[] = {
    {"_status", query_status, METH_VARARGS, "_status($module, pid, timeout, /)\n--\n\n"}, {0}};
