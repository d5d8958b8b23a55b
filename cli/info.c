/* verbena info: cards, ports, addresses, capabilities and usable methods. */
#include "cli.h"
#include "find/find.h"

#include <string.h>

static const char help[] =
    "usage: verbena info [--json] [PORTS]\n"
    "\n"
    "List this host's RDMA cards and ports, with their addresses and what they can do.\n"
    "\n"
    "  PORTS           only these: DEV, DEV:PORT, GUID, interface, address or subnet; "
    "comma-separated\n"
    "  --ports PORTS   the same\n"
    "  --json          print JSON\n";

static const struct capability {
    uint32_t bit;
    struct find_term term;
} capabilities[] = {
    {VB_CAN_UD, {"ud", "datagrams (UD)"}},
    {VB_CAN_MULTICAST, {"multicast", "multicast"}},
    {VB_CAN_ATOMICS, {"atomics", "atomics"}},
    {VB_CAN_SRQ, {"srq", "shared receive queues (SRQ)"}},
    {VB_CAN_XRC, {"xrc", "one connection per host (XRC)"}},
    {0, {NULL, NULL}},
};

struct listing {
    const vb_host *host;
    const char *ports;
};

static bool shows_port(const struct listing *listing, const vb_port *port)
{
    return vb_port_selected(listing->host, port, listing->ports) > 0;
}

/* A card that cannot be opened is always shown, since its ports might be the ones sought. */
static bool shows_device(const struct listing *listing, const vb_device *device)
{
    FIND_EACH (port, device->ports)
        if (shows_port(listing, port))
            return true;
    return !device->ports;
}

/* Without a scope, since its interface is shown beside it. */
static struct report_text bare_address(const vb_address *address)
{
    struct report_text result = report_address(address->sockaddr);
    result.text[strcspn(result.text, "%")] = '\0';
    return result;
}

static bool has_address(const vb_port *port, const vb_interface *interface)
{
    FIND_EACH (address, port->addresses)
        if (strcmp(address->interface, interface->name) == 0)
            return true;
    return false;
}

static void print_addresses(const vb_port *port)
{
    FIND_EACH (address, port->addresses) {
        printf("    address    %s/%u on %s, GID %u", bare_address(address).text,
               address->prefix_len, address->interface, address->gid->index);
        if (address->pkey != port->pkey)
            printf(", P_Key 0x%04x", address->pkey);
        puts(address->is_standby ? ", on standby" : "");
    }
    FIND_EACH (interface, port->interfaces)
        if (!has_address(port, interface))
            printf("    interface  %s, with no address\n", interface->name);
}

static void print_gids(const vb_gid *gids, const char *remark)
{
    FIND_EACH (gid, gids) {
        const char *type = find_gid_type(gid->type)->label;
        printf("    GID %-6u %s%s%s%s%s%s\n", gid->index, report_gid(gid->raw).text,
               *type ? ", " : "", type, gid->interface ? " on " : "",
               gid->interface ? gid->interface : "", remark);
    }
}

static void print_capabilities(const char *head, const char *always, uint32_t bits)
{
    char list[256];
    snprintf(list, sizeof list, "%s", always);
    for (const struct capability *can = capabilities; can->bit; can++)
        if (bits & can->bit)
            snprintf(list + strlen(list), sizeof list - strlen(list), "%s%s", *list ? ", " : "",
                     can->term.label);
    if (*list)
        report_wrapped(head, list);
}

static void print_port(const vb_port *port)
{
    printf("  port %u: %s, %s", port->number, find_link(port->link)->label, port->state);
    if (port->is_active && port->speed_mbps)
        printf(", %g Gb/s", port->speed_mbps / 1000.0);
    printf(", MTU %u, GUID %s", port->mtu, report_guid(port->guid).text);
    if (port->lid)
        printf(", LID %u", port->lid);
    putchar('\n');
    if (port->problem)
        report_wrapped("    problem    ", port->problem);
    print_addresses(port);
    print_gids(port->gids, "");
    print_gids(port->foreign_gids, ", of another network namespace");
    FIND_EACH (pkey, port->pkeys)
        printf("%s0x%04x%s", pkey == port->pkeys ? "    P_Keys     " : "", pkey->value,
               pkey->next ? ", " : "\n");
    print_capabilities("    can do     ", "messages, puts and gets", port->capabilities);
    print_capabilities("    lacks      ", "", ~port->capabilities);
    if (*port->methods)
        printf("    methods    %s\n", port->methods);
}

static void print_device(const struct listing *listing, const vb_device *device)
{
    printf("\n%s: GUID %s", device->name, report_guid(device->guid).text);
    if (*device->firmware)
        printf(", firmware %s", device->firmware);
    if (device->numa_node >= 0)
        printf(", NUMA node %d", device->numa_node);
    putchar('\n');
    if (device->problem)
        report_wrapped("  problem: ", device->problem);
    else
        printf("  up to %u queue pairs, each %u deep, with %u reads in flight\n",
               device->max_queue_pairs, device->max_queue_depth, device->max_reads_out);
    FIND_EACH (port, device->ports)
        if (shows_port(listing, port))
            print_port(port);
}

static int print_host(const struct listing *listing)
{
    const vb_host *host = listing->host;
    printf("Host %s%s\n", host->name, report_on_fabric() ? ", on the software fabric" : "");
    if (host->problem)
        report_wrapped("  ", host->problem);
    if (host->cm_problem)
        report_wrapped("  ", host->cm_problem);
    FIND_EACH (device, host->devices)
        if (shows_device(listing, device))
            print_device(listing, device);
    FIND_EACH (address, host->devices && !listing->ports ? host->other_addresses : NULL)
        printf("%s  %s/%u on %s\n", address == host->other_addresses ? "\nWithout RDMA:\n" : "",
               bare_address(address).text, address->prefix_len, address->interface);
    return CLI_OK;
}

/* A JSON list of @convert applied to each item of one of the library's lists. */
#define LIST_OF(convert, first)                         \
    __extension__({                                     \
        json_t *list = json_array();                    \
        FIND_EACH (item, first)                         \
            json_array_append_new(list, convert(item)); \
        list;                                           \
    })

static json_t *address_json(const vb_address *address)
{
    json_t *json = json_pack("{s:o, s:i, s:o}", "address",
                             report_string(bare_address(address).text), "prefix_len",
                             address->prefix_len, "interface", report_string(address->interface));
    if (address->port)
        json_object_update_new(json,
                               json_pack("{s:i, s:i, s:b}", "gid_index", address->gid->index,
                                         "pkey", address->pkey, "standby", address->is_standby));
    return json;
}

static json_t *gid_json(const vb_gid *gid)
{
    return json_pack("{s:i, s:s, s:s, s:o}", "index", gid->index, "gid", report_gid(gid->raw).text,
                     "type", find_gid_type(gid->type)->key, "interface",
                     report_string(gid->interface));
}

static json_t *interface_json(const vb_interface *interface)
{
    return json_pack("{s:o, s:b}", "name", report_string(interface->name), "up", interface->is_up);
}

static json_t *pkey_json(const vb_pkey *pkey)
{
    return json_pack("{s:i, s:i}", "index", pkey->index, "pkey", pkey->value);
}

static json_t *capabilities_json(uint32_t bits)
{
    json_t *list = json_array();
    for (const struct capability *can = capabilities; can->bit; can++)
        if (bits & can->bit)
            json_array_append_new(list, json_string(can->term.key));
    return list;
}

static json_t *methods_json(const char *methods)
{
    json_t *list = json_array();
    for (size_t len; (len = strcspn(methods, ",")); methods += len + (methods[len] == ','))
        json_array_append_new(list, json_stringn(methods, len));
    return list;
}

static json_t *port_json(const vb_port *port)
{
    json_t *json = json_pack("{s:i, s:s, s:s, s:s, s:i, s:i, s:i, s:i, s:i, s:I}", "port",
                             port->number, "link", find_link(port->link)->key, "state", port->state,
                             "guid", report_guid(port->guid).text, "lid", port->lid, "sm_lid",
                             port->sm_lid, "mtu", port->mtu, "max_mtu", port->max_mtu, "speed_mbps",
                             port->speed_mbps, "max_message", (json_int_t)port->max_message);
    json_object_set_new(json, "addresses", LIST_OF(address_json, port->addresses));
    json_object_set_new(json, "interfaces", LIST_OF(interface_json, port->interfaces));
    json_object_set_new(json, "gids", LIST_OF(gid_json, port->gids));
    json_object_set_new(json, "foreign_gids", LIST_OF(gid_json, port->foreign_gids));
    json_object_set_new(json, "pkeys", LIST_OF(pkey_json, port->pkeys));
    json_object_set_new(json, "capabilities", capabilities_json(port->capabilities));
    json_object_set_new(json, "methods", methods_json(port->methods));
    json_object_set_new(json, "problem", report_string(port->problem));
    json_object_set_new(json, "problem_id", report_string(port->problem_id));
    return json;
}

static json_t *limits_json(const vb_device *device)
{
    uint64_t region_bytes = device->max_region_bytes;
    return json_pack("{s:i, s:i, s:i, s:i, s:i, s:i, s:I}", "queue_pairs", device->max_queue_pairs,
                     "queue_depth", device->max_queue_depth, "completions", device->max_completions,
                     "scatter", device->max_scatter, "reads_out", device->max_reads_out, "reads_in",
                     device->max_reads_in, "region_bytes",
                     (json_int_t)(region_bytes > INT64_MAX ? INT64_MAX : region_bytes));
}

static json_t *device_json(const struct listing *listing, const vb_device *device)
{
    json_t *ports = json_array();
    FIND_EACH (port, device->ports)
        if (shows_port(listing, port))
            json_array_append_new(ports, port_json(port));
    return json_pack(
        "{s:o, s:s, s:o, s:i, s:i, s:o, s:o, s:o, s:o, s:o}", "name", report_string(device->name),
        "guid", report_guid(device->guid).text, "firmware", report_string(device->firmware),
        "vendor_id", device->vendor_id, "part_id", device->part_id, "numa_node",
        device->numa_node < 0 ? json_null() : json_integer(device->numa_node), "limits",
        limits_json(device), "ports", ports, "problem", report_string(device->problem),
        "problem_id", report_string(device->problem_id));
}

static json_t *host_json(const struct listing *listing)
{
    const vb_host *host = listing->host;
    json_t *devices = json_array();
    FIND_EACH (device, host->devices)
        if (shows_device(listing, device))
            json_array_append_new(devices, device_json(listing, device));
    return json_pack("{s:o, s:o, s:o, s:o, s:o}", "host", report_string(host->name), "devices",
                     devices, "other_addresses", LIST_OF(address_json, host->other_addresses),
                     "problem", report_string(host->problem), "cm_problem",
                     report_string(host->cm_problem));
}

static int check_choice(const struct listing *listing)
{
    FIND_EACH (device, listing->host->devices)
        if (device->ports)
            return vb_port_selected(listing->host, device->ports, listing->ports);
    return 0;
}

int info_main(int argc, char **argv)
{
    struct find_arguments arguments;
    int status = find_read_arguments(argc, argv, help, FIND_LISTS, &arguments);
    if (status != CLI_CONTINUE)
        return status;
    if (arguments.operand && arguments.ports)
        return cli_usage("give the ports once, as one list with commas");

    struct listing listing = {.ports = arguments.operand ? arguments.operand : arguments.ports};
    int rc = vb_discover(&listing.host);
    if (rc == 0)
        rc = check_choice(&listing);
    if (rc < 0)
        status = report_failure(rc);
    else
        status = arguments.json ? report_json(host_json(&listing)) : print_host(&listing);
    vb_host_free(listing.host);
    return status;
}
