/* discover(), select_ports() and resolve(), and the fields of what they return. */
#include "describe.h"

static const struct name gid_types[] = {
    {VB_GID_IB, "ib"}, {VB_GID_ROCE_V1, "roce-v1"}, {VB_GID_ROCE_V2, "roce-v2"}, {0}};
static const struct name links[] = {
    {VB_LINK_IB, "ib"}, {VB_LINK_ROCE, "roce"}, {VB_LINK_IWARP, "iwarp"}, {0}};
static const struct name capabilities[] = {{VB_CAN_UD, "ud"},
                                           {VB_CAN_SRQ, "srq"},
                                           {VB_CAN_XRC, "xrc"},
                                           {VB_CAN_ATOMICS, "atomics"},
                                           {VB_CAN_MULTICAST, "multicast"},
                                           {0}};

static PyObject *read_device_name(const void *at, const struct field *field)
{
    return read_text(&(*(const vb_device *const *)at)->name, field);
}

static const struct field gid_fields[] = {
    NAMED_FIELD("value", vb_gid, raw, read_gid),
    FIELD(vb_gid, index, read_number),
    FIELD(vb_gid, type, read_name, gid_types),
    FIELD(vb_gid, interface, read_text_or_none),
    {0},
};
static const struct layout gid_layout = {"Gid", gid_fields};

static const struct field pkey_fields[] = {
    FIELD(vb_pkey, value, read_number),
    FIELD(vb_pkey, index, read_number),
    {0},
};
static const struct layout pkey_layout = {"Pkey", pkey_fields};

static const struct field interface_fields[] = {
    FIELD(vb_interface, name, read_text),
    FIELD(vb_interface, index, read_number),
    FIELD(vb_interface, is_up, read_bool),
    {0},
};
static const struct layout interface_layout = {"Interface", interface_fields};

static const struct field address_fields[] = {
    NAMED_FIELD("ip", vb_address, sockaddr, read_sockaddr),
    FIELD(vb_address, prefix_len, read_number),
    FIELD(vb_address, interface, read_text),
    FIELD(vb_address, gid, read_record, &gid_layout),
    FIELD(vb_address, pkey, read_number),
    FIELD(vb_address, pkey_index, read_number),
    FIELD(vb_address, is_standby, read_bool),
    {0},
};
static const struct layout address_layout = {"Address", address_fields};

static const struct field port_fields[] = {
    FIELD(vb_port, device, read_device_name),
    FIELD(vb_port, number, read_number),
    FIELD(vb_port, link, read_name, links),
    FIELD(vb_port, state, read_text),
    FIELD(vb_port, is_active, read_bool),
    FIELD(vb_port, problem, read_text_or_none),
    FIELD(vb_port, problem_id, read_text_or_none),
    FIELD(vb_port, guid, read_number),
    FIELD(vb_port, lid, read_number),
    FIELD(vb_port, sm_lid, read_number),
    FIELD(vb_port, pkey, read_number),
    FIELD(vb_port, needs_grh, read_bool),
    FIELD(vb_port, mtu, read_number),
    FIELD(vb_port, max_mtu, read_number),
    FIELD(vb_port, max_message, read_number),
    FIELD(vb_port, speed_mbps, read_number_or_none),
    FIELD(vb_port, capabilities, read_flags, capabilities),
    FIELD(vb_port, methods, read_texts, ","),
    FIELD(vb_port, addresses, read_records, &address_layout),
    FIELD(vb_port, interfaces, read_records, &interface_layout),
    FIELD(vb_port, gids, read_records, &gid_layout),
    FIELD(vb_port, foreign_gids, read_records, &gid_layout),
    FIELD(vb_port, pkeys, read_records, &pkey_layout),
    {0},
};
static const struct layout port_layout = {"Port", port_fields};

static const struct field device_fields[] = {
    FIELD(vb_device, name, read_text),
    FIELD(vb_device, problem, read_text_or_none),
    FIELD(vb_device, problem_id, read_text_or_none),
    FIELD(vb_device, guid, read_number),
    FIELD(vb_device, firmware, read_text_or_none),
    FIELD(vb_device, vendor_id, read_number),
    FIELD(vb_device, part_id, read_number),
    FIELD(vb_device, numa_node, read_index),
    FIELD(vb_device, max_region_bytes, read_number),
    FIELD(vb_device, max_queue_pairs, read_number),
    FIELD(vb_device, max_queue_depth, read_number),
    FIELD(vb_device, max_completions, read_number),
    FIELD(vb_device, max_scatter, read_number),
    FIELD(vb_device, max_reads_out, read_number),
    FIELD(vb_device, max_reads_in, read_number),
    FIELD(vb_device, ports, read_records, &port_layout),
    {0},
};
static const struct layout device_layout = {"Device", device_fields};

static const struct field host_fields[] = {
    FIELD(vb_host, name, read_text),
    FIELD(vb_host, problem, read_text_or_none),
    FIELD(vb_host, cm_problem, read_text_or_none),
    FIELD(vb_host, has_ipc_lock, read_bool),
    FIELD(vb_host, devices, read_records, &device_layout),
    FIELD(vb_host, other_addresses, read_records, &address_layout),
    {0},
};
static const struct layout host_layout = {"Host", host_fields};

static const struct field step_fields[] = {
    FIELD(vb_step, subject, read_text),
    FIELD(vb_step, text, read_text),
    FIELD(vb_step, passed_over, read_bool),
    {0},
};
static const struct layout step_layout = {"Step", step_fields};

static const struct field route_fields[] = {
    FIELD(vb_route, port, read_record, &port_layout),
    FIELD(vb_route, gid, read_record, &gid_layout),
    FIELD(vb_route, address, read_record, &address_layout),
    FIELD(vb_route, peer_address, read_sockaddr),
    FIELD(vb_route, peer_gid, read_gid),
    FIELD(vb_route, peer_lid, read_number),
    FIELD(vb_route, mtu, read_number),
    FIELD(vb_route, service_level, read_number),
    FIELD(vb_route, traffic_class, read_number),
    FIELD(vb_route, pkey, read_number),
    FIELD(vb_route, pkey_index, read_number),
    FIELD(vb_route, steps, read_records, &step_layout),
    {0},
};
static const struct layout route_layout = {"Route", route_fields};

static const vb_host *take_snapshot(void)
{
    const vb_host *host;
    PyThreadState *thread = PyEval_SaveThread();
    int rc = vb_discover(&host);
    PyEval_RestoreThread(thread);
    return rc < 0 ? fail_as_library(rc) : host;
}

static PyObject *discover(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(args))
{
    const vb_host *host = take_snapshot();
    PyObject *copy = host ? copy_out(read_record, host, &host_layout) : NULL;
    vb_host_free(host);
    return build_description(copy);
}

static PyObject *copy_selected(const vb_host *host, const char *list)
{
    if (host->problem)
        return fail_with_text(VB_ENODEV, "no-device", host->problem);
    PyObject *copy = PyList_New(0);
    for (const vb_device *device = host->devices; device; device = device->next) {
        for (const vb_port *port = device->ports; copy && port; port = port->next) {
            int rc = vb_port_selected(host, port, list);
            if (rc)
                append_or_clear(&copy, rc < 0 ? fail_as_library(rc)
                                              : copy_out(read_record, port, &port_layout));
        }
    }
    return copy;
}

static PyObject *select_ports(PyObject *Py_UNUSED(module), PyObject *args, PyObject *keywords)
{
    const char *list;
    if (!PARSE(args, keywords, "s:select_ports", ("ports"), &list))
        return NULL;
    const vb_host *host = take_snapshot();
    PyObject *copy = host ? copy_selected(host, list) : NULL;
    vb_host_free(host);
    return build_description(copy);
}

static PyObject *resolve(PyObject *Py_UNUSED(module), PyObject *args)
{
    const char *target;
    vb_resolve_options options = *VB_RESOLVE_OPTIONS();
    if (!PyArg_ParseTuple(args, "szO&:resolve", &target, &options.ports, to_timeout_ms,
                          &options.timeout_ms))
        return NULL;
    options.timeout_ms = Py_MIN(options.timeout_ms, INT32_MAX);

    const vb_route *route;
    PyThreadState *thread = PyEval_SaveThread();
    int rc = vb_resolve(target, &options, &route);
    PyEval_RestoreThread(thread);
    if (rc < 0)
        return fail_as_library(rc);
    PyObject *copy = copy_out(read_record, route, &route_layout);
    vb_route_free(route);
    return build_description(copy);
}

PyMethodDef discovery_functions[] = {
    {"discover", discover, METH_NOARGS,
     "discover($module, /)\n--\n\n"
     "List this host's cards and ports, with their addresses and capabilities, as a Host.\n\n"
     "It needs no context. A host with no card has no devices, and its `problem` says why."},
    {"select_ports", WITH_KEYWORDS(select_ports),
     "select_ports($module, /, ports)\n--\n\n"
     "Find the ports that a list such as \"mlx5_0:1,ib1\" selects, as it would for open().\n\n"
     "An item is a device, a port, a GUID, an interface or a subnet, and it is an error if one\n"
     "matches nothing. A list that starts with ^ selects all the other ports."},
    {"_resolve", resolve, METH_VARARGS, "_resolve($module, target, ports, timeout, /)\n--\n\n"},
    {0}};
