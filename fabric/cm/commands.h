/* The commands of the kernel's rdma_cm interface, version 4. */
#ifndef FABRIC_CM_COMMANDS_H
#define FABRIC_CM_COMMANDS_H

#include "cm/cm.h"

/* Carry out what librdmacm wrote. GET_EVENT gives EAGAIN rather than wait. */
int cm_execute(struct cm_channel *channel, const void *bytes, size_t size);

#endif
