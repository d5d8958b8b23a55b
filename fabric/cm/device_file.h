/* /dev/infiniband/rdma_cm. device_file.c also replaces write(), close() and fstat(). */
#ifndef FABRIC_CM_DEVICE_FILE_H
#define FABRIC_CM_DEVICE_FILE_H

#define CM_DEVICE_FILE "/dev/infiniband/rdma_cm"

/* As open(). */
int cm_open_device_file(int flags);

#endif
