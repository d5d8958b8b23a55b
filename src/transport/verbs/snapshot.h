/* The later snapshots of a context, which ask its cards through the handles that it has open. */
#pragma once

#include "transport/domain.h"

#include <verbena/ports.h>

/* @previous and @has_had_event are as in struct vbi_discovery_scope. */
int vbi_verbs_discover(const struct vbi_domain *domain, const vb_host *previous, bool has_had_event,
                       const vb_host **host);
