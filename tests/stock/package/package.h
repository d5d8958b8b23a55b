/* The little of a newer rdma-core that the package has. */
#ifndef TESTS_STOCK_PACKAGE_H
#define TESTS_STOCK_PACKAGE_H

void **ibv_get_device_list(int *count);
void ibv_free_device_list(void **list);
void verbs_register_driver_65(const void *operations);
int ibv_cmd_reg_mr_ex(void);

/* In the provider: the result of a private call that the system's libibverbs may lack. */
int provider_register_memory(void);

#endif
