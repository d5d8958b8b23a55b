/* Verbena: find RDMA ports, connect by name and move data. */
#ifndef VERBENA_H
#define VERBENA_H

#include <verbena/base.h>

#endif
