/* This process's view of the fabric that `verbena run` put it in. */
#ifndef FABRIC_MODEL_FABRIC_H
#define FABRIC_MODEL_FABRIC_H

#include "model/environment.h"
#include "model/state.h"

/* Marks what the preloaded library exports. */
#define MODEL_EXPORT __attribute__((visibility("default")))

/*
 * Map the fabric, which then exists as long as this process does. That is enough to read it; to own
 * anything in it, call model_join(). Thread-safe, and cheap after the first call. Returns 0, or an
 * errno value after printing the reason.
 */
int model_attach(void);

/* Map the fabric in @directory instead, for the command. Returns 0 or an errno value, silently. */
int model_attach_directory(const char *directory);

/* The same for a fabric of this version, but the mapping does not prevent its removal. */
int model_observe_directory(const char *directory);

/* Unmap the fabric, so that it can be removed. Only for a process that never joined. */
void model_detach(void);

/* Everything below, and in the other headers, needs a successful model_attach(). */

static inline const struct model_topology *model_topology(void)
{
    return &model_state->topology;
}

/* The host that this process runs on. */
const struct model_host *model_my_host(void);

static inline const struct model_host *model_host_at(unsigned index)
{
    return &model_topology()->hosts[index];
}

static inline const struct model_device *model_device_at(unsigned index)
{
    return &model_topology()->devices[index];
}

static inline const struct model_port *model_port_at(unsigned index)
{
    return &model_topology()->ports[index];
}

/* A card's port by its number, or NULL. */
static inline const struct model_port *model_device_port(const struct model_device *device,
                                                         unsigned number)
{
    if (number < 1 || number > device->ports.count)
        return NULL;
    return model_port_at(device->ports.first + number - 1);
}

/* The N of the card's /dev/infiniband/uverbsN; also its ibv_get_device_index(). */
static inline unsigned model_device_number(const struct model_device *device)
{
    return device->index - model_host_at(device->host)->devices.first;
}

struct model_port_text {
    char text[2 * MODEL_NAME_SIZE + 8];
};

/* "HOST/DEVICE:PORT", for printf(); lasts until the end of the full expression. */
#define MODEL_PORT_TEXT(port) (model_port_format(port).text)
struct model_port_text model_port_format(const struct model_port *port);

#endif
