/* The checks of `verbena doctor` that show the settings in force, and whether they suit the ports.
 */
#include "find/doctor.h"

#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    PKEY_PARTITION = 0x7fff,
    ECN_BITS = 2, /* of a traffic class, below its DSCP */
    ALL_RAILS = 255
};

static uint32_t value_of(uint32_t option)
{
    return option & ~VB_GIVEN(0);
}

static json_t *option_json(uint32_t option)
{
    return option ? json_integer(value_of(option)) : json_null();
}

static struct report_text option_text(uint32_t option, bool is_hex)
{
    struct report_text result = {"auto"};
    if (option)
        snprintf(result.text, sizeof result.text, is_hex ? "0x%04x" : "%u", value_of(option));
    return result;
}

static void show_settings(struct doctor *doctor)
{
    const vb_options *options = doctor->options;
    uint32_t rails = options->rails == ALL_RAILS ? 0 : options->rails;
    const char *ordering = !options->relaxed_ordering            ? "auto"
                           : value_of(options->relaxed_ordering) ? "on"
                                                                 : "off";
    doctor->settings = json_pack(
        "{s:o, s:o, s:o, s:i, s:o, s:o, s:o, s:i, s:i, s:o, s:s}", "ports",
        report_string(options->ports), "methods", report_string(options->methods), "queues",
        report_string(options->queues), "timeout_ms", options->timeout_ms, "traffic_class",
        option_json(options->traffic_class), "service_level", option_json(options->service_level),
        "pkey", option_json(options->pkey), "ack_timeout", options->ack_timeout, "mtu",
        options->mtu, "rails", option_json(rails), "relaxed_ordering", ordering);
    json_object_set_new(doctor->settings, "transports", report_string(options->transports));
    if (!doctor->judges_rdma) {
        doctor_add_finding(doctor, DOCTOR_OK, "settings", "settings", "timeout %u ms",
                           options->timeout_ms);
        return;
    }
    doctor_add_finding(doctor, DOCTOR_OK, "settings", "settings",
                       "traffic class %s, service level %s, P_Key %s, ACK timeout %u (%.4g ms), "
                       "timeout %u ms, MTU "
                       "up to %u, rails %s, relaxed ordering %s",
                       option_text(options->traffic_class, false).text,
                       option_text(options->service_level, false).text,
                       option_text(options->pkey, true).text, options->ack_timeout,
                       ldexp(4.096e-3, (int)options->ack_timeout), options->timeout_ms,
                       options->mtu, option_text(rails, false).text, ordering);
}

/* NVIDIA's own driver can force one class on all queue pairs of a port. 0 if it does not. */
static unsigned forced_class(const vb_port *port)
{
    static const char key[] = "Global tclass=";
    char path[PATH_MAX], line[64] = "";
    snprintf(path, sizeof path, "/sys/class/infiniband/%s/tc/%u/traffic_class", port->device->name,
             port->number);
    FILE *file = fopen(path, "re");
    if (!file)
        return 0;
    bool is_set = fgets(line, sizeof line, file) && strncmp(line, key, strlen(key)) == 0;
    fclose(file);
    return is_set ? (uint8_t)strtoul(line + strlen(key), NULL, 10) : 0;
}

/* Only root can read rdma_cm's default in configfs, but a route from the port carries it. */
static int class_of_route(const struct doctor *doctor, const vb_port *port)
{
    if (!port->addresses || doctor->host->cm_problem)
        return 0;
    const struct sockaddr *address = port->addresses->sockaddr;
    char target[sizeof(struct report_text) + 2];
    snprintf(target, sizeof target, address->sa_family == AF_INET6 ? "[%s]" : "%s",
             report_address(address).text);
    struct report_text name = find_port_name(port);
    const vb_route *route;
    if (vb_resolve(target, VB_RESOLVE_OPTIONS(.ports = name.text, .timeout_ms = doctor->timeout_ms),
                   &route) < 0)
        return -1;
    int class = route->traffic_class;
    vb_route_free(route);
    return class;
}

static void show_class(struct doctor *doctor, const vb_port *port, unsigned class,
                       const char *origin)
{
    doctor_add_finding(doctor, DOCTOR_OK, "traffic-class", find_port_name(port).text,
                       "traffic class %u (DSCP %u), %s", class, class >> ECN_BITS, origin);
}

/* Which classes the switches keep lossless cannot be seen from a host, so this only warns. */
static void check_class(struct doctor *doctor, const vb_port *port)
{
    const vb_options *options = doctor->options;
    int class = (int)forced_class(port);
    if (class)
        show_class(doctor, port, class, "which the driver forces on every queue pair");
    else if (options->traffic_class)
        show_class(doctor, port, value_of(options->traffic_class), "from VERBENA_TRAFFIC_CLASS");
    else if ((class = class_of_route(doctor, port)) > 0)
        show_class(doctor, port, class, "the administrator's default for rdma_cm");
    else if (class == 0 && value_of(options->service_level))
        show_class(doctor, port, 0, "with the priority of VERBENA_SERVICE_LEVEL");
    else if (class == 0)
        doctor_add_finding(
            doctor, DOCTOR_WARNING, "lossy-class", find_port_name(port).text,
            "no traffic class is set, so packets go in class 0, which most lossless networks leave "
            "lossy (the switches' settings cannot be seen from here); set VERBENA_TRAFFIC_CLASS to "
            "the administrator's class, often 106, or to 0 if that is right, or have root write "
            "it to /sys/kernel/config/rdma_cm/%s/ports/%u/default_roce_tos",
            port->device->name, port->number);
}

static bool is_member(const vb_port *port, uint32_t partition)
{
    FIND_EACH (pkey, port->pkeys)
        if ((pkey->value & PKEY_PARTITION) == partition)
            return true;
    return false;
}

static void check_partition(struct doctor *doctor)
{
    unsigned ports = 0, outsiders = 0;
    uint32_t pkey = doctor->options->pkey;
    FIND_EACH (device, doctor->host->devices)
        FIND_EACH (port, device->ports)
            if (pkey && doctor_can_use(doctor, port)) {
                ports++;
                outsiders += port->link == VB_LINK_IB && !is_member(port, pkey);
            }
    if (outsiders)
        doctor_add_finding(
            doctor, outsiders == ports ? DOCTOR_PROBLEM : DOCTOR_WARNING, "partition",
            "VERBENA_PKEY",
            "partition 0x%04x is missing from %u of the %u ports; choose a P_Key that "
            "`verbena info` lists, or have the subnet manager add this host to it",
            pkey, outsiders, ports);
}

/* The library lets an excluded item match nothing, so a slip of the finger would go unseen. */
static void check_exclusions(struct doctor *doctor, const vb_port *any)
{
    const char *ports = doctor->options->ports;
    size_t marks = ports ? strspn(ports, "^= \t") : 0;
    char *list = marks && memchr(ports, '^', marks) ? strdup(ports) : NULL;
    for (char *rest = list, *name; (name = strsep(&rest, ","));) {
        char item[256];
        name += strspn(name, "^= \t");
        name[strcspn(name, " \t\r\n")] = '\0';
        snprintf(item, sizeof item, "%s%s", memchr(ports, '=', marks) ? "=" : "", name);
        if (vb_port_selected(doctor->host, any, item) == VB_ENODEV)
            doctor_add_finding(doctor, DOCTOR_WARNING, "no-such-port", name,
                               "it is left out, but matches no port of this host; check its "
                               "spelling against `verbena info`, unless only other hosts have it");
    }
    free(list);
}

void doctor_check_settings(struct doctor *doctor)
{
    const vb_port *any = NULL;
    show_settings(doctor);
    if (!doctor->judges_rdma)
        return;
    check_partition(doctor);
    FIND_EACH (device, doctor->host->devices)
        FIND_EACH (port, device->ports) {
            any = port;
            if (port->link == VB_LINK_ROCE && doctor_can_use(doctor, port))
                check_class(doctor, port);
        }
    if (any)
        check_exclusions(doctor, any);
}
