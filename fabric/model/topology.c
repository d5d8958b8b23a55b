#include "model/topology.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

const struct model_host *model_find_host(const struct model_topology *topology, const char *name)
{
    for (unsigned i = 0; i < topology->host_count; i++)
        if (strcasecmp(topology->hosts[i].name, name) == 0)
            return &topology->hosts[i];
    return NULL;
}

const struct model_device *model_find_device(const struct model_topology *topology,
                                             const struct model_host *host, const char *name)
{
    MODEL_EACH (device, topology->devices, host->devices)
        if (strcmp(device->name, name) == 0)
            return device;
    return NULL;
}

const struct model_interface *model_find_interface(const struct model_topology *topology,
                                                   const struct model_host *host, const char *name)
{
    MODEL_EACH (interface, topology->interfaces, host->interfaces)
        if (strncmp(interface->name, name, sizeof interface->name) == 0)
            return interface;
    return NULL;
}

const struct model_address *model_find_address(const struct model_topology *topology,
                                               struct model_ip ip)
{
    for (unsigned i = 0; i < topology->address_count; i++)
        if (model_ip_equal(topology->addresses[i].ip, ip))
            return &topology->addresses[i];
    return NULL;
}

static enum ibv_rate static_rate(unsigned mbps)
{
    /* Indexed by enum ibv_rate. */
    static const uint16_t gbps[] = {0,   0,   2,  10,  30,  5,   20, 40, 60,  80,  120, 14,  56,
                                    112, 168, 25, 100, 200, 300, 28, 50, 400, 600, 800, 1200};
    for (unsigned rate = IBV_RATE_2_5_GBPS; rate < sizeof gbps / sizeof *gbps; rate++)
        if (gbps[rate] == mbps / 1000)
            return rate;
    return IBV_RATE_MAX;
}

struct model_rate model_port_rate(const struct model_port *port)
{
    /* Where two combinations give one rate, the more common comes first. */
    static const struct {
        uint8_t code, lanes;
    } widths[] = {{2, 4}, {1, 1}, {16, 2}, {4, 8}, {8, 12}};
    static const struct {
        uint16_t code;
        int mbps;
        const char *name;
    } speeds[] = {{1, 2500, "SDR"},     {2, 5000, "DDR"},    {4, 10000, "QDR"},
                  {16, 14000, "FDR"},   {32, 25000, "EDR"},  {64, 50000, "HDR"},
                  {128, 100000, "NDR"}, {256, 200000, "XDR"}};
    unsigned width = 0, speed = 0;
    int least = INT32_MAX;
    for (unsigned w = 0; w < sizeof widths / sizeof *widths; w++)
        for (unsigned s = 0; s < sizeof speeds / sizeof *speeds; s++) {
            int error = abs(widths[w].lanes * speeds[s].mbps - (int)port->speed_mbps);
            if (error < least) {
                least = error;
                width = w;
                speed = s;
            }
        }
    struct model_rate rate = {.width = widths[width].code,
                              .speed = speeds[speed].code,
                              .mbps = widths[width].lanes * speeds[speed].mbps};
    rate.static_rate = static_rate(rate.mbps);
    snprintf(rate.text, sizeof rate.text, "%u%s Gb/sec (%uX %s)", rate.mbps / 1000,
             rate.mbps % 1000 ? ".5" : "", widths[width].lanes, speeds[speed].name);
    return rate;
}

int model_pkey_index(const struct model_port *port, uint16_t pkey)
{
    int limited = -1;
    for (int i = 0; i < port->pkey_count; i++) {
        if (port->pkeys[i] == (pkey | MODEL_FULL_MEMBER))
            return i;
        if (port->pkeys[i] == (pkey & ~MODEL_FULL_MEMBER))
            limited = i;
    }
    return limited;
}

const struct model_pci *model_host_pci(const struct model_topology *topology,
                                       const struct model_host *host, unsigned number)
{
    if (number < host->devices.count)
        return &topology->devices[host->devices.first + number].pci;
    number -= host->devices.count;
    return number < host->accelerators.count
               ? &topology->accelerators[host->accelerators.first + number]
               : NULL;
}
