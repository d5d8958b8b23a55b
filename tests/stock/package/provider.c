/* Like libmlx5, which a program may link: it registers itself as it is loaded. */
#include "package.h"

__attribute__((constructor)) static void register_driver(void)
{
    static const char operations[64];
    verbs_register_driver_65(operations);
}

int provider_register_memory(void)
{
    int error = ibv_cmd_alloc_pd();
    return error == ibv_cmd_reg_mr_ex() ? error : 0;
}
