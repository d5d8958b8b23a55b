/* verbena resolve: each step from a name to a GID, with the reason for each choice. */
#include "cli.h"
#include "find/find.h"

static const char help[] =
    "usage: verbena resolve [--ports PORTS] [--timeout SECONDS] [--json] TARGET\n"
    "\n"
    "Show each step from TARGET to a local port and a remote GID, with its reason.\n"
    "If its name gives only a management address, a listener must be running there.\n"
    "\n"
    "  TARGET              host[:port], [IPv6]:port or guid:0002:c903:0001:2345[@port]\n"
    "  --ports PORTS       start only from these: DEV, DEV:PORT, GUID, interface, address or\n"
    "                      subnet; comma-separated, or after ^ all but these\n"
    "                      (default: VERBENA_PORTS, or all)\n"
    "  --timeout SECONDS   give up after this time (default: VERBENA_TIMEOUT_MS, or 10 s)\n"
    "  --json              print JSON\n";

static void print_end(const char *head, const struct sockaddr *address, const uint8_t gid[16])
{
    printf("%-8s %s%sGID %s", head, address ? report_address(address).text : "",
           address ? ", " : "", report_gid(gid).text);
}

static int print_route(const vb_route *route)
{
    if (report_on_fabric())
        puts("On the software fabric:");
    FIND_EACH (step, route->steps) {
        char head[32];
        snprintf(head, sizeof head, "%-8s %s", step->subject, step->passed_over ? "not " : "");
        report_wrapped(head, step->text);
    }
    putchar('\n');
    print_end("local", route->address ? route->address->sockaddr : NULL, route->gid->raw);
    printf(" at index %u of %s\n", route->gid->index, find_port_name(route->port).text);
    print_end("remote", route->peer_address, route->peer_gid);
    if (route->peer_lid)
        printf(", LID %u", route->peer_lid);
    printf("\n%-8s MTU %u, traffic class %u", "using", route->mtu, route->traffic_class);
    if (route->port->link != VB_LINK_IWARP)
        printf(", service level %u, P_Key 0x%04x", route->service_level, route->pkey);
    putchar('\n');
    return CLI_OK;
}

static json_t *end_json(const struct sockaddr *address, const uint8_t gid[16], uint16_t lid)
{
    return json_pack("{s:o, s:s, s:i}", "address",
                     report_string(address ? report_address(address).text : NULL), "gid",
                     report_gid(gid).text, "lid", lid);
}

static json_t *local_json(const vb_route *route)
{
    const vb_address *address = route->address;
    json_t *local = end_json(address ? address->sockaddr : NULL, route->gid->raw, route->port->lid);
    json_object_update_new(local,
                           json_pack("{s:o, s:i, s:i, s:s, s:o}", "device",
                                     report_string(route->port->device->name), "port",
                                     route->port->number, "gid_index", route->gid->index,
                                     "gid_type", find_gid_type(route->gid->type)->key, "interface",
                                     report_string(address ? address->interface : NULL)));
    return local;
}

static json_t *route_json(const char *target, const vb_route *route)
{
    json_t *steps = json_array();
    FIND_EACH (step, route->steps)
        json_array_append_new(steps, json_pack("{s:s, s:o, s:b}", "subject", step->subject, "text",
                                               report_string(step->text), "passed_over",
                                               step->passed_over));
    return json_pack("{s:o, s:s, s:o, s:o, s:i, s:i, s:i, s:i, s:o}", "target",
                     report_string(target), "link", find_link(route->port->link)->key, "local",
                     local_json(route), "remote",
                     end_json(route->peer_address, route->peer_gid, route->peer_lid), "mtu",
                     route->mtu, "service_level", route->service_level, "pkey", route->pkey,
                     "traffic_class", route->traffic_class, "steps", steps);
}

int resolve_main(int argc, char **argv)
{
    struct find_arguments arguments;
    int status = find_read_arguments(argc, argv, help, FIND_RESOLVES, &arguments);
    if (status != CLI_CONTINUE)
        return status;
    if (!arguments.operand)
        return cli_usage("give a target, such as a host name");

    const vb_route *route;
    int rc = vb_resolve(
        arguments.operand,
        VB_RESOLVE_OPTIONS(.ports = arguments.ports, .timeout_ms = arguments.timeout_ms), &route);
    if (rc < 0)
        return report_failure(rc);
    status =
        arguments.json ? report_json(route_json(arguments.operand, route)) : print_route(route);
    vb_route_free(route);
    return status;
}
