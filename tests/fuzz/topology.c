/* Topology files. One that is accepted must give a model whose indexes are all in range. */
#include "fuzz.h"

#include "cli.h"
#include "run/topologies.h"
#include "run/words.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

const char *const topology_link_names[] = {"ib", "roce", "iwarp", NULL};

static struct model_topology model;
static unsigned complaints;

int cli_fail(const char *format, ...)
{
    char text[4096];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    for (const char *at = text; *at; at++)
        CHECK(!iscntrl((unsigned char)*at));
    complaints++;
    return CLI_FAILED;
}

static bool is_within(struct model_span span, uint32_t count)
{
    return span.first <= count && span.count <= count - span.first;
}

static bool is_port_of(uint16_t port, const struct model_host *host)
{
    return port == MODEL_NONE || (port < model.port_count && model.ports[port].host == host->index);
}

static void check_port(const struct model_port *port, const struct model_device *device)
{
    CHECK(port->device == device->index && port->host == device->host);
    CHECK(port->number == port->index - device->ports.first + 1);
    CHECK(port->network < model.network_count && port->pkey_count <= MODEL_MAX_PORT_PKEYS);
    CHECK(port->mtu >= IBV_MTU_256 && port->mtu <= IBV_MTU_4096);
    CHECK((port->link == MODEL_IWARP) == device->is_iwarp);
    CHECK(is_within(port->gids, model.gid_count) && port->gids.count);
    CHECK(port->fixed_gids <= port->gids.count && port->gids.count <= MODEL_MAX_PORT_GIDS);
    CHECK((port->link == MODEL_IB) == (port->lid != 0) && port->lid <= MODEL_LAST_LID);
    CHECK(port->lmc <= MODEL_MAX_LMC && port->lid % (1 << port->lmc) == 0);
    CHECK(port->speed_mbps && port->messages_per_s && model_port_rate(port).static_rate);
    for (const struct model_port *other = model.ports; other < port; other++) {
        CHECK(other->guid != port->guid);
        CHECK(other->network != port->network ||
              !(model_port_has_lid(other, port->lid) || model_port_has_lid(port, other->lid)));
    }
}

static void check_host(const struct model_host *host)
{
    CHECK(words_is_name(host->name, MODEL_NAME_SIZE - 1));
    CHECK(model_find_host(&model, host->name) == host);
    CHECK(is_within(host->devices, model.device_count));
    CHECK(is_within(host->ports, model.port_count));
    CHECK(is_within(host->interfaces, model.interface_count));
    CHECK(is_within(host->addresses, model.address_count));
    MODEL_EACH (device, model.devices, host->devices) {
        CHECK(words_is_name(device->name, MODEL_NAME_SIZE - 1));
        CHECK(model_find_device(&model, host, device->name) == device);
        CHECK(device->ports.count && is_within(device->ports, model.port_count));
        MODEL_EACH (port, model.ports, device->ports)
            check_port(port, device);
    }
    MODEL_EACH (interface, model.interfaces, host->interfaces) {
        CHECK(model_find_interface(&model, host, interface->name) == interface);
        CHECK(is_port_of(interface->port, host) && is_port_of(interface->standby_port, host));
        CHECK(interface->parent == MODEL_NONE || interface->parent < model.interface_count);
        CHECK(is_within(interface->addresses, model.address_count));
    }
    MODEL_EACH (address, model.addresses, host->addresses) {
        const struct model_address *first = model_find_address(&model, address->ip);
        CHECK(model.interfaces[first->interface].host == host->index ||
              model_ip_is_link_local(address->ip));
        CHECK(first == address || first->interface != address->interface);
        CHECK(address->prefix_bits <= (model_ip_is_v4(address->ip) ? 32 : 128));
    }
}

/* Zeroing its megabytes would take longer than all the rest. */
static void clear_model(void)
{
#define CLEAR(array, count) \
    (memset(model.array, 0, model.count * sizeof model.array[0]), model.count = 0)
    CLEAR(hosts, host_count);
    CLEAR(networks, network_count);
    CLEAR(devices, device_count);
    CLEAR(ports, port_count);
    CLEAR(interfaces, interface_count);
    CLEAR(addresses, address_count);
    CLEAR(gids, gid_count);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t len)
{
    char path[32];
    int fd = memfd_create("topology", MFD_CLOEXEC);
    CHECK(fd >= 0 && write(fd, bytes, len) == (ssize_t)len);
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    complaints = 0;
    bool is_taken = topology_of_file(&model, path);
    close(fd);
    CHECK(complaints == !is_taken);
    CHECK(!is_taken || model.host_count);
    for (unsigned i = 0; is_taken && i < model.host_count; i++)
        check_host(&model.hosts[i]);
    clear_model();
    return 0;
}
