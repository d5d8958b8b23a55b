/* /dev/infiniband/rdma_cm. device_file.c also replaces write(), close() and fstat(). */
#ifndef FABRIC_CM_DEVICE_FILE_H
#define FABRIC_CM_DEVICE_FILE_H

#include <stdbool.h>

bool cm_is_device_file(const char *path);

/* As open(). */
int cm_open_device_file(int flags);

#endif
