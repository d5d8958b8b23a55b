#include "verbs/batch.h"

#include "engine/requester.h"
#include "model/explain.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum {
    UD_OPERATIONS = IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_SEND_WITH_IMM,
    UC_OPERATIONS = UD_OPERATIONS | IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM |
                    IBV_QP_EX_WITH_LOCAL_INV | IBV_QP_EX_WITH_BIND_MW |
                    IBV_QP_EX_WITH_SEND_WITH_INV,
    ATOMICS = IBV_QP_EX_WITH_ATOMIC_CMP_AND_SWP | IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD,
    IMMEDIATES = IBV_QP_EX_WITH_SEND_WITH_IMM | IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM,
    RC_OPERATIONS = UC_OPERATIONS | IBV_QP_EX_WITH_RDMA_READ | ATOMICS
};

struct entry {
    struct ibv_send_wr wr;
    struct entry *next;    /* entries are kept for later batches */
    struct ibv_sge sges[]; /* and then room for inline data */
};

struct batch {
    struct lock lock;
    uint64_t operations;
    int error;
    struct entry *first, *current;
    struct ibv_send_wr ignored; /* takes the place of a request that could not be started */
};

static struct batch *batch_of(struct ibv_qp_ex *ex)
{
    return ((struct qp *)ex)->batch;
}

static struct ibv_send_wr *current(struct ibv_qp_ex *ex)
{
    struct batch *batch = batch_of(ex);
    return batch->error || !batch->current ? &batch->ignored : &batch->current->wr;
}

/* Each IBV_QP_EX_WITH_* flag is the bit of its opcode. */
static struct ibv_send_wr *add(struct ibv_qp_ex *ex, enum ibv_wr_opcode opcode)
{
    struct qp *qp = (struct qp *)ex;
    struct batch *batch = qp->batch;
    struct entry **next = batch->current ? &batch->current->next : &batch->first;
    if (!(batch->operations & 1U << opcode))
        batch->error =
            model_refuse(EINVAL, "ibv_wr_complete: QP %#x: send_ops_flags lacks opcode %d",
                         qp->ibv.qp_num, opcode);
    if (!*next)
        *next = calloc(1, sizeof(**next) + qp->cap.max_send_sge * sizeof(struct ibv_sge) +
                              qp->cap.max_inline_data);
    if (!*next) {
        batch->error = ENOMEM;
        return &batch->ignored;
    }
    current(ex)->next = &(*next)->wr;
    batch->current = *next;
    *current(ex) = (struct ibv_send_wr){.wr_id = ex->wr_id,
                                        .sg_list = batch->current->sges,
                                        .opcode = opcode,
                                        .send_flags = ex->wr_flags & ~IBV_SEND_INLINE};
    return current(ex);
}

static struct ibv_send_wr *add_rdma(struct ibv_qp_ex *ex, enum ibv_wr_opcode opcode, uint32_t rkey,
                                    uint64_t address)
{
    struct ibv_send_wr *wr = add(ex, opcode);
    wr->wr.rdma.rkey = rkey;
    wr->wr.rdma.remote_addr = address;
    return wr;
}

static struct ibv_send_wr *add_atomic(struct ibv_qp_ex *ex, enum ibv_wr_opcode opcode,
                                      uint32_t rkey, uint64_t address, uint64_t operand)
{
    struct ibv_send_wr *wr = add(ex, opcode);
    wr->wr.atomic.rkey = rkey;
    wr->wr.atomic.remote_addr = address;
    wr->wr.atomic.compare_add = operand;
    return wr;
}

static void compare_swap(struct ibv_qp_ex *ex, uint32_t rkey, uint64_t address, uint64_t compare,
                         uint64_t swap)
{
    add_atomic(ex, IBV_WR_ATOMIC_CMP_AND_SWP, rkey, address, compare)->wr.atomic.swap = swap;
}

static void fetch_add(struct ibv_qp_ex *ex, uint32_t rkey, uint64_t address, uint64_t addend)
{
    add_atomic(ex, IBV_WR_ATOMIC_FETCH_AND_ADD, rkey, address, addend);
}

static void bind_window(struct ibv_qp_ex *ex, struct ibv_mw *mw, uint32_t rkey,
                        const struct ibv_mw_bind_info *info)
{
    struct ibv_send_wr *wr = add(ex, IBV_WR_BIND_MW);
    wr->bind_mw.mw = mw;
    wr->bind_mw.rkey = rkey;
    wr->bind_mw.bind_info = *info;
}

static void invalidate(struct ibv_qp_ex *ex, uint32_t rkey)
{
    add(ex, IBV_WR_LOCAL_INV)->invalidate_rkey = rkey;
}

static void rdma_read(struct ibv_qp_ex *ex, uint32_t rkey, uint64_t address)
{
    add_rdma(ex, IBV_WR_RDMA_READ, rkey, address);
}

static void rdma_write(struct ibv_qp_ex *ex, uint32_t rkey, uint64_t address)
{
    add_rdma(ex, IBV_WR_RDMA_WRITE, rkey, address);
}

static void rdma_write_immediate(struct ibv_qp_ex *ex, uint32_t rkey, uint64_t address, __be32 data)
{
    add_rdma(ex, IBV_WR_RDMA_WRITE_WITH_IMM, rkey, address)->imm_data = data;
}

static void send_plain(struct ibv_qp_ex *ex)
{
    add(ex, IBV_WR_SEND);
}

static void send_immediate(struct ibv_qp_ex *ex, __be32 data)
{
    add(ex, IBV_WR_SEND_WITH_IMM)->imm_data = data;
}

static void send_invalidate(struct ibv_qp_ex *ex, uint32_t rkey)
{
    add(ex, IBV_WR_SEND_WITH_INV)->invalidate_rkey = rkey;
}

static void send_segmented(struct ibv_qp_ex *ex, void *header, uint16_t header_bytes, uint16_t mss)
{
    (void)header, (void)header_bytes, (void)mss;
    add(ex, IBV_WR_TSO);
}

static void atomic_write(struct ibv_qp_ex *ex, uint32_t rkey, uint64_t address, const void *value)
{
    (void)value;
    add_rdma(ex, IBV_WR_ATOMIC_WRITE, rkey, address);
}

static void set_datagram_address(struct ibv_qp_ex *ex, struct ibv_ah *ah, uint32_t qpn,
                                 uint32_t qkey)
{
    struct ibv_send_wr *wr = current(ex);
    wr->wr.ud.ah = ah;
    wr->wr.ud.remote_qpn = qpn;
    wr->wr.ud.remote_qkey = qkey;
}

static void set_srq_number(struct ibv_qp_ex *ex, uint32_t number)
{
    current(ex)->qp_type.xrc.remote_srqn = number;
}

/* A list that is too long is counted but not copied, so that posting refuses it as usual. */
static void set_sge_list(struct ibv_qp_ex *ex, size_t count, const struct ibv_sge *list)
{
    struct ibv_send_wr *wr = current(ex);
    wr->num_sge = min_u64(count, INT32_MAX);
    if (wr != &batch_of(ex)->ignored && count && count <= ((struct qp *)ex)->cap.max_send_sge)
        memcpy(wr->sg_list, list, count * sizeof(*list));
}

static void set_sge(struct ibv_qp_ex *ex, uint32_t lkey, uint64_t address, uint32_t length)
{
    set_sge_list(ex, 1, &(struct ibv_sge){address, length, lkey});
}

static void set_inline_list(struct ibv_qp_ex *ex, size_t count, const struct ibv_data_buf *list)
{
    const struct ibv_qp_cap *cap = &((struct qp *)ex)->cap;
    struct ibv_send_wr *wr = current(ex);
    if (wr == &batch_of(ex)->ignored)
        return;
    char *data = (char *)&wr->sg_list[cap->max_send_sge];
    uint64_t length = 0;
    for (size_t i = 0; i < count; length += min_u64(list[i++].length, UINT32_MAX))
        if (list[i].length &&
            list[i].length <= cap->max_inline_data - min_u64(length, cap->max_inline_data))
            memcpy(data + length, list[i].addr, list[i].length);
    wr->send_flags |= IBV_SEND_INLINE;
    set_sge(ex, 0, (uintptr_t)data, min_u64(length, UINT32_MAX));
}

static void set_inline(struct ibv_qp_ex *ex, void *address, size_t length)
{
    set_inline_list(ex, 1, &(struct ibv_data_buf){address, length});
}

static void start(struct ibv_qp_ex *ex)
{
    struct batch *batch = batch_of(ex);
    lock_take(&batch->lock);
    batch->error = 0;
    batch->current = NULL;
}

static void abandon(struct ibv_qp_ex *ex)
{
    lock_release(&batch_of(ex)->lock);
}

static int complete(struct ibv_qp_ex *ex)
{
    struct batch *batch = batch_of(ex);
    int error = batch->error;
    if (!error && batch->current)
        error = requester_post_all((struct qp *)ex, &batch->first->wr);
    abandon(ex);
    return error;
}

static const struct ibv_qp_ex interface = {
    .wr_atomic_cmp_swp = compare_swap,
    .wr_atomic_fetch_add = fetch_add,
    .wr_bind_mw = bind_window,
    .wr_local_inv = invalidate,
    .wr_rdma_read = rdma_read,
    .wr_rdma_write = rdma_write,
    .wr_rdma_write_imm = rdma_write_immediate,
    .wr_send = send_plain,
    .wr_send_imm = send_immediate,
    .wr_send_inv = send_invalidate,
    .wr_send_tso = send_segmented,
    .wr_set_ud_addr = set_datagram_address,
    .wr_set_xrc_srqn = set_srq_number,
    .wr_set_inline_data = set_inline,
    .wr_set_inline_data_list = set_inline_list,
    .wr_set_sge = set_sge,
    .wr_set_sge_list = set_sge_list,
    .wr_start = start,
    .wr_complete = complete,
    .wr_abort = abandon,
    .wr_atomic_write = atomic_write,
};

static uint64_t offered_operations(const struct qp *qp)
{
    const struct model_device *device = context_of(qp->ibv.context)->device;
    if (!qp_is_reliable(qp))
        return qp->ibv.qp_type == IBV_QPT_UD ? UD_OPERATIONS : UC_OPERATIONS;
    return RC_OPERATIONS & ~(device->without & MODEL_ATOMICS ? ATOMICS : 0) &
           ~(device->is_iwarp ? IMMEDIATES : 0);
}

int batch_create(struct qp *qp, uint64_t operations)
{
    uint64_t lacking = operations & ~offered_operations(qp);
    if (lacking)
        return model_refuse(EOPNOTSUPP,
                            "ibv_create_qp_ex: this %s QP cannot have send_ops_flags %#" PRIx64,
                            type_name(qp->ibv.qp_type), lacking);
    if (qp->ibv.qp_type == IBV_QPT_XRC_RECV)
        return 0;
    qp->batch = calloc(1, sizeof(*qp->batch));
    if (!qp->batch)
        return ENOMEM;
    qp->batch->operations = operations;
    size_t base_bytes = offsetof(struct ibv_qp_ex, comp_mask);
    memcpy((char *)&qp->ex + base_bytes, (const char *)&interface + base_bytes,
           sizeof(interface) - base_bytes);
    return 0;
}

void batch_destroy(struct qp *qp)
{
    for (struct entry *entry = qp->batch ? qp->batch->first : NULL, *next; entry; entry = next) {
        next = entry->next;
        free(entry);
    }
    free(qp->batch);
}

MODEL_EXPORT struct ibv_qp_ex *ibv_qp_to_qp_ex(struct ibv_qp *qp)
{
    return ((struct qp *)qp)->batch ? (struct ibv_qp_ex *)qp : NULL;
}
