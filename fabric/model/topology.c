#include "model/topology.h"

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

int model_pkey_index(const struct model_port *port, uint16_t pkey)
{
    for (int i = 0; i < port->pkey_count; i++)
        if (((port->pkeys[i] ^ pkey) & ~MODEL_FULL_MEMBER) == 0)
            return i;
    return -1;
}
