#include "connect/service.h"

int vbi_terms_copy(struct vbi_terms *copy, const struct vbi_terms *terms)
{
    *copy = *terms;
    copy->ports = terms->ports ? strdup(terms->ports) : NULL;
    return terms->ports && !copy->ports ? vbi_no_memory() : 0;
}

void vbi_terms_ports(struct vbi_agent *agent, const struct vbi_terms *terms, bool only_working,
                     struct vbi_own_ports *own, struct vbi_device *devices[VBI_PROFILE_PORTS])
{
    *own = (struct vbi_own_ports){.settings = &agent->worker->tuning.path,
                                  .selectors = {agent->ports, terms->ports}};
    /* Working ports come first, so that they have a place. */
    for (int works = 1; works >= only_working; works--)
        VBI_WALK_PORTS (port, agent->host) {
            if (own->count < VBI_PROFILE_PORTS && (port->problem ? 0 : 1) == works &&
                (devices[own->count] = vbi_agent_device(agent, port, terms->ports)))
                own->at[own->count++] = port;
        }
}

struct vbi_service *vbi_service_find(struct vbi_agent *agent, uint64_t token)
{
    VBI_EACH (service, &agent->services, struct vbi_service, node) {
        if (service->token == token)
            return service;
    }
    return NULL;
}
