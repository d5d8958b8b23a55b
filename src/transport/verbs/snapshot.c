#include "transport/verbs/snapshot.h"

#include "discover/host.h"
#include "transport/verbs/device.h"

static struct ibv_context *lend(const void *domain, const char *card)
{
    const struct vbi_device *device = vbi_domain_device(domain, card);
    return device ? vbi_verbs_device(device)->context : NULL;
}

int vbi_verbs_discover(const struct vbi_domain *domain, const vb_host *previous, bool has_had_event,
                       const vb_host **host)
{
    return vbi_discover_for(
        &(struct vbi_discovery_scope){lend, domain, previous, has_had_event, false}, host);
}
