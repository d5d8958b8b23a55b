/* The files behind shared memory. They have no name, so they go when their last user does. */
#pragma once

#include "base/error.h"

#include <sys/types.h>

/* Make a file of @len zeros whose size cannot change, and map it. The caller closes *@fd. */
int vbi_shm_file_create(const char *name, size_t len, int *fd, void **mapped);

/* Map @len bytes of a peer's file. NULL, with errno, unless it is sure to keep them. */
void *vbi_shm_file_map(int fd, uint64_t offset, uint64_t len);

/* Ignores NULL. */
void vbi_shm_file_unmap(void *mapped, size_t len);
