/*
 * Public functions for what the device does not offer. Stock libibverbs would crash on our objects,
 * so each is defined here, including those of releases newer than the headers.
 *
 * None reads its arguments, and every Linux ABI lets a caller pass more than a function takes. So
 * this file declares them all without any, and must not include <infiniband/verbs.h>.
 */
#include "model/explain.h"

#include <errno.h>
#include <stdbool.h>
#include <stddef.h>

static int refuse(const char *name)
{
    return model_refuse(EOPNOTSUPP, "%s: the software fabric does not offer this", name);
}

#define DEFINE(type, name, body)                            \
    __attribute__((visibility("default"))) type name(void); \
    type name(void)                                         \
    {                                                       \
        body;                                               \
    }

#define RETURNS_NULL(name) DEFINE(void *, name, refuse(#name); return NULL)
#define RETURNS_ERROR(name) DEFINE(int, name, return refuse(#name))
#define RETURNS_MINUS_ONE(name) DEFINE(int, name, refuse(#name); return -1)
#define RETURNS_NOTHING(name) DEFINE(void, name, refuse(#name))

/* Libraries probe for these routinely, so they fail without an explanation. */
#define DECLINES(name) DEFINE(int, name, return errno = EOPNOTSUPP)

DECLINES(ibv_query_ece)
DECLINES(ibv_set_ece)
DECLINES(_ibv_query_comp_cntr_caps)

RETURNS_NULL(ibv_import_device)
RETURNS_NULL(ibv_import_pd)
RETURNS_NULL(ibv_import_mr)
RETURNS_NULL(ibv_import_dm)
RETURNS_NULL(ibv_alloc_dmah)
RETURNS_NULL(ibv_create_comp_cntr)

RETURNS_ERROR(ibv_resolve_eth_l2_from_gid)
RETURNS_ERROR(ibv_dealloc_dmah)
RETURNS_ERROR(ibv_destroy_comp_cntr)
RETURNS_ERROR(ibv_inc_comp_cntr)
RETURNS_ERROR(ibv_inc_err_comp_cntr)
RETURNS_ERROR(ibv_qp_attach_comp_cntr)
RETURNS_ERROR(ibv_read_comp_cntr)
RETURNS_ERROR(ibv_read_err_comp_cntr)
RETURNS_ERROR(ibv_set_comp_cntr)
RETURNS_ERROR(ibv_set_err_comp_cntr)

RETURNS_MINUS_ONE(ibv_dm_export_dmabuf_fd)

RETURNS_NOTHING(ibv_unimport_pd)
RETURNS_NOTHING(ibv_unimport_mr)
RETURNS_NOTHING(ibv_unimport_dm)

/*
 * Stubs that let the providers of any rdma-core load. UCX and libfabric link libmlx5 and libefa. A
 * conda or pip package brings its own, which import private symbols under a version that the
 * system's libibverbs lacks. These stubs have no version, and so satisfy any. No provider gets a
 * device here, so only the registration is ever called.
 */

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

#define REFUSE_PRIVATE(name) \
    model_refuse(EOPNOTSUPP, "%s: the software fabric has no vendor's interface", #name)
#define PRIVATE_ERROR(name) DEFINE(int, name, return REFUSE_PRIVATE(name))
#define PRIVATE_NULL(name) DEFINE(void *, name, REFUSE_PRIVATE(name); return NULL)
#define COMMAND(name) PRIVATE_ERROR(ibv_cmd_##name)

/* Every private function of rdma-core up to 65. */
COMMAND(advise_mr) COMMAND(alloc_dm) COMMAND(alloc_dmah) COMMAND(alloc_mw) COMMAND(alloc_pd)
COMMAND(attach_mcast) COMMAND(close_xrcd) COMMAND(create_ah) COMMAND(create_comp_cntr)
COMMAND(create_counters) COMMAND(create_cq) COMMAND(create_cq_ex) COMMAND(create_cq_ex2)
COMMAND(create_flow) COMMAND(create_flow_action_esp) COMMAND(create_qp) COMMAND(create_qp_ex)
COMMAND(create_qp_ex2) COMMAND(create_rwq_ind_table) COMMAND(create_srq) COMMAND(create_srq_ex)
COMMAND(create_wq) COMMAND(dealloc_mw) COMMAND(dealloc_pd) COMMAND(dereg_mr) COMMAND(destroy_ah)
COMMAND(destroy_comp_cntr) COMMAND(destroy_counters) COMMAND(destroy_cq) COMMAND(destroy_flow)
COMMAND(destroy_flow_action) COMMAND(destroy_qp) COMMAND(destroy_rwq_ind_table) COMMAND(destroy_srq)
COMMAND(destroy_wq) COMMAND(detach_mcast) COMMAND(export_dmabuf_fd) COMMAND(free_dm)
COMMAND(free_dmah) COMMAND(get_context) COMMAND(inc_comp_cntr) COMMAND(inc_err_comp_cntr)
COMMAND(modify_cq) COMMAND(modify_flow_action_esp) COMMAND(modify_qp) COMMAND(modify_qp_ex)
COMMAND(modify_srq) COMMAND(modify_wq) COMMAND(open_qp) COMMAND(open_xrcd) COMMAND(poll_cq)
COMMAND(post_recv) COMMAND(post_send) COMMAND(post_srq_recv) COMMAND(qp_attach_comp_cntr)
COMMAND(query_comp_cntr_caps) COMMAND(query_context) COMMAND(query_device) COMMAND(query_device_any)
COMMAND(query_device_ex) COMMAND(query_mr) COMMAND(query_port) COMMAND(query_port_speed)
COMMAND(query_qp) COMMAND(query_srq) COMMAND(read_comp_cntr) COMMAND(read_counters)
COMMAND(read_err_comp_cntr) COMMAND(reg_dm_mr) COMMAND(reg_dmabuf_mr) COMMAND(reg_mr)
COMMAND(reg_mr_ex) COMMAND(req_notify_cq) COMMAND(rereg_mr) COMMAND(resize_cq)
COMMAND(set_comp_cntr) COMMAND(set_err_comp_cntr)

PRIVATE_ERROR(__ioctl_final_num_attrs) PRIVATE_ERROR(execute_ioctl)
PRIVATE_ERROR(ibv_dmabuf_heap_destroy) PRIVATE_ERROR(ibv_dmabuf_heap_free)
PRIVATE_ERROR(ibv_get_fw_ver) PRIVATE_ERROR(ibv_read_ibdev_sysfs_file) PRIVATE_ERROR(verbs_init_cq)
PRIVATE_ERROR(verbs_set_ops) PRIVATE_ERROR(verbs_uninit_context)

PRIVATE_NULL(_verbs_init_and_alloc_context) PRIVATE_NULL(ibv_dmabuf_heap_alloc)
PRIVATE_NULL(ibv_dmabuf_heap_cc_shared_init) PRIVATE_NULL(verbs_open_device)
DEFINE(void, __verbs_log, return)

__attribute__((visibility("default"))) bool verbs_allow_disassociate_destroy;
/* clang-format on */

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
