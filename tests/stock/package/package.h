/* The little of a newer rdma-core that the package has. */
#ifndef TESTS_STOCK_PACKAGE_H
#define TESTS_STOCK_PACKAGE_H

void **ibv_get_device_list(int *count);
void ibv_free_device_list(void **list);
void verbs_register_driver_65(const void *operations);
int ibv_cmd_reg_mr_ex(void);
int ibv_cmd_alloc_pd(void); /* which the system's has too, under another version */

/* In the provider: the error that both of those give, or 0. */
int provider_register_memory(void);

#endif
