/* The verbs that programs reach through a context's tables of operations, and not by name. */
#ifndef FABRIC_VERBS_OPS_H
#define FABRIC_VERBS_OPS_H

#include <infiniband/verbs.h>

int op_query_device_ex(struct ibv_context *context, const struct ibv_query_device_ex_input *input,
                       struct ibv_device_attr_ex *attr, size_t size);
int op_query_port(struct ibv_context *context, uint8_t number, struct ibv_port_attr *attr,
                  size_t size);
struct ibv_mw *op_alloc_mw(struct ibv_pd *pd, enum ibv_mw_type type);
int op_bind_mw(struct ibv_qp *qp, struct ibv_mw *mw, struct ibv_mw_bind *bind);
int op_dealloc_mw(struct ibv_mw *mw);
struct ibv_cq_ex *op_create_cq_ex(struct ibv_context *context, struct ibv_cq_init_attr_ex *attr);
struct ibv_srq *op_create_srq_ex(struct ibv_context *context, struct ibv_srq_init_attr_ex *attr);
int op_get_srq_num(struct ibv_srq *srq, uint32_t *number);
int op_post_srq_recv(struct ibv_srq *srq, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad);
struct ibv_qp *op_create_qp_ex(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr);
struct ibv_qp *op_open_qp(struct ibv_context *context, struct ibv_qp_open_attr *attr);
struct ibv_xrcd *op_open_xrcd(struct ibv_context *context, struct ibv_xrcd_init_attr *attr);
int op_close_xrcd(struct ibv_xrcd *xrcd);

#endif
