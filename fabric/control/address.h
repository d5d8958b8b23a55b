/* Checking the address vector of ibv_modify_qp() and ibv_create_ah(). */
#ifndef FABRIC_CONTROL_ADDRESS_H
#define FABRIC_CONTROL_ADDRESS_H

#include "shared/objects.h"

/* Whether packets can leave @context's device for @address. Returns 0 or an errno, explained. */
int check_address(const char *call, struct context *context, const struct ibv_ah_attr *address);

/*
 * Under --strict, wait for a RoCE next hop to answer, for as long as the kernel does. @address need
 * not be valid. The caller must hold no lock.
 */
void neighbour_await(const struct model_device *device, const struct ibv_ah_attr *address);

#endif
