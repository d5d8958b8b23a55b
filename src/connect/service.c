#include "connect/service.h"

int vbi_terms_copy(struct vbi_terms *copy, const struct vbi_terms *terms)
{
    *copy = *terms;
    copy->ports = terms->ports ? strdup(terms->ports) : NULL;
    return terms->ports && !copy->ports ? vbi_no_memory() : 0;
}

struct vbi_service *vbi_service_find(struct vbi_agent *agent, uint64_t token)
{
    VBI_EACH (service, &agent->services, struct vbi_service, node) {
        if (service->token == token)
            return service;
    }
    return NULL;
}
