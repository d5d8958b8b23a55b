/* The package's own libibverbs, on a machine that has no card. */
#include "package.h"

#include <errno.h>
#include <stdlib.h>

void **ibv_get_device_list(int *count)
{
    *count = 0;
    return calloc(1, sizeof(void *));
}

void ibv_free_device_list(void **list)
{
    free(list);
}

void verbs_register_driver_65(const void *operations)
{
    (void)operations;
}

int ibv_cmd_alloc_pd(void)
{
    return EBADF;
}

int ibv_cmd_reg_mr_ex(void)
{
    return EBADF;
}
