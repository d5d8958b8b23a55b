/*
 * What lets the providers of any rdma-core load. UCX and libfabric link libmlx5 and libefa, and a
 * conda or pip package brings its own, which import private symbols that the system's libibverbs
 * may lack. No provider ever gets a device here, so only the registration is really called.
 *
 * As in unsupported.c, no function declares arguments that it does not read.
 */
#include "model/explain.h"

#include <errno.h>
#include <stddef.h>

#define DEFINE(type, name, body)                            \
    __attribute__((visibility("default"))) type name(void); \
    type name(void)                                         \
    {                                                       \
        body;                                               \
    }

/* The name ends in the number of the private ABI. The range is that of libibverbs.map. */
#define REGISTER(suffix) DEFINE(void, verbs_register_driver##suffix, return )
/* clang-format off */
#define REGISTER_TEN(tens)                                                        \
    REGISTER(_##tens##0) REGISTER(_##tens##1) REGISTER(_##tens##2) REGISTER(_##tens##3) \
    REGISTER(_##tens##4) REGISTER(_##tens##5) REGISTER(_##tens##6) REGISTER(_##tens##7) \
    REGISTER(_##tens##8) REGISTER(_##tens##9)

REGISTER() REGISTER(_17) REGISTER(_18) REGISTER(_19)
REGISTER_TEN(2) REGISTER_TEN(3) REGISTER_TEN(4) REGISTER_TEN(5)
REGISTER_TEN(6) REGISTER_TEN(7) REGISTER_TEN(8) REGISTER_TEN(9)

static int refuse(const char *name)
{
    return model_refuse(EOPNOTSUPP, "%s: the software fabric has no vendor's interface", name);
}
/* clang-format on */

#define RETURNS_ERROR(name) DEFINE(int, name, return refuse(#name))
#define RETURNS_NULL(name) DEFINE(void *, name, refuse(#name); return NULL)

/* Removed before rdma-core 44. */
RETURNS_ERROR(ibv_cmd_query_device)
RETURNS_ERROR(ibv_cmd_query_device_ex)
RETURNS_ERROR(ibv_get_fw_ver)

/* Added since, up to rdma-core 65. */
RETURNS_ERROR(ibv_cmd_alloc_dmah)
RETURNS_ERROR(ibv_cmd_create_comp_cntr)
RETURNS_ERROR(ibv_cmd_create_cq_ex2)
RETURNS_ERROR(ibv_cmd_destroy_comp_cntr)
RETURNS_ERROR(ibv_cmd_export_dmabuf_fd)
RETURNS_ERROR(ibv_cmd_free_dmah)
RETURNS_ERROR(ibv_cmd_inc_comp_cntr)
RETURNS_ERROR(ibv_cmd_inc_err_comp_cntr)
RETURNS_ERROR(ibv_cmd_qp_attach_comp_cntr)
RETURNS_ERROR(ibv_cmd_query_comp_cntr_caps)
RETURNS_ERROR(ibv_cmd_query_port_speed)
RETURNS_ERROR(ibv_cmd_read_comp_cntr)
RETURNS_ERROR(ibv_cmd_read_err_comp_cntr)
RETURNS_ERROR(ibv_cmd_reg_mr_ex)
RETURNS_ERROR(ibv_cmd_set_comp_cntr)
RETURNS_ERROR(ibv_cmd_set_err_comp_cntr)
RETURNS_ERROR(ibv_dmabuf_heap_destroy)
RETURNS_ERROR(ibv_dmabuf_heap_free)
RETURNS_NULL(ibv_dmabuf_heap_alloc)
RETURNS_NULL(ibv_dmabuf_heap_cc_shared_init)

__attribute__((visibility("default"))) const char *ibv_wr_opcode_str(unsigned opcode);

/* Programs may call this one too. The order is that of enum ibv_wr_opcode. */
const char *ibv_wr_opcode_str(unsigned opcode)
{
    static const char *const names[] = {"rdma-write",
                                        "rdma-write-with-imm",
                                        "send",
                                        "send-with-imm",
                                        "rdma-read",
                                        "atomic-cmp-and-swp",
                                        "atomic-fetch-and-add",
                                        "local-inv",
                                        "bind-mw",
                                        "send-with-inv",
                                        "tso",
                                        "driver1",
                                        [14] = "flush",
                                        "atomic-write"};
    return opcode < sizeof names / sizeof *names && names[opcode] ? names[opcode] : "unknown";
}
