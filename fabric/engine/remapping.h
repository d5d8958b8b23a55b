/* Naming the use of memory that has been unmapped or mapped anew since it was registered. */
#ifndef FABRIC_ENGINE_REMAPPING_H
#define FABRIC_ENGINE_REMAPPING_H

#include "engine/request.h"

/* Call when key_find() has failed. Returns whether a hole was why, and then names the mistake. */
bool remapping_name(const struct request *request, const struct scope *scope,
                    const struct ibv_sge *range, unsigned access);

/* The kernel has found a page of the request missing, and the device had not seen it go. */
void remapping_name_fault(const struct request *request);

#endif
