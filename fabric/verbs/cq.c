/* Completion channels, and completion queues with both their interfaces. */
#include "queues/cq.h"
#include "model/explain.h"
#include "model/fabric.h"
#include "queues/events.h"
#include "verbs/entry.h"
#include "verbs/ops.h"

#include <string.h>

static struct channel *channel_of(struct ibv_comp_channel *channel)
{
    return (struct channel *)channel;
}

MODEL_EXPORT struct ibv_comp_channel *ibv_create_comp_channel(struct ibv_context *context)
{
    if (ENTER(ibv_create_comp_channel, context))
        return NULL;
    struct channel *channel = calloc(1, sizeof(*channel));
    int error = channel ? channel_open(channel) : ENOMEM;
    if (error)
        return verb_leave_with(channel,
                               model_refuse(error, "ibv_create_comp_channel: cannot make a FIFO"));
    channel->ibv.context = context;
    object_add(&channel->object, KIND_CHANNEL, context_of(context));
    return verb_leave_with(channel, 0);
}

MODEL_EXPORT int ibv_destroy_comp_channel(struct ibv_comp_channel *ibv)
{
    struct channel *channel = channel_of(ibv);
    int result;
    if (!verb_enter_to_destroy("ibv_destroy_comp_channel", &channel->object, &result))
        return result;
    channel_close(channel);
    object_remove(&channel->object);
    free(channel);
    return verb_leave(0);
}

MODEL_EXPORT int ibv_get_cq_event(struct ibv_comp_channel *channel, struct ibv_cq **ibv,
                                  void **cq_context)
{
    if (object_is_inherited(&channel_of(channel)->object))
        return refuse_inherited("ibv_get_cq_event") ? -1 : 0;
    struct channel_entry *entry = channel_take(channel_of(channel));
    if (!entry)
        return -1;
    struct cq *cq = CONTAINER_OF(entry, struct cq, in_channel);
    *ibv = &cq->ibv;
    *cq_context = cq->ibv.cq_context;
    return 0;
}

MODEL_EXPORT void ibv_ack_cq_events(struct ibv_cq *cq, unsigned count)
{
    acknowledge(&cq->mutex, &cq->cond, &cq->comp_events_completed, count);
}

static int next_poll(struct ibv_cq_ex *ex)
{
    struct cq *cq = (struct cq *)ex;
    int count = ibv_poll_cq(&cq->ibv, 1, &cq->current);
    if (count <= 0)
        return count ? -count : ENOENT;
    ex->wr_id = cq->current.wr_id;
    ex->status = cq->current.status;
    return 0;
}

static void end_poll(struct ibv_cq_ex *ex)
{
    lock_release(&((struct cq *)ex)->batch_lock);
}

static int start_poll(struct ibv_cq_ex *ex, struct ibv_poll_cq_attr *attr)
{
    if (attr && attr->comp_mask)
        return model_refuse(EINVAL, "ibv_start_poll: comp_mask must be 0");
    lock_take(&((struct cq *)ex)->batch_lock);
    int error = next_poll(ex);
    if (error)
        end_poll(ex);
    return error;
}

#define READERS(READER)                \
    READER(enum ibv_wc_opcode, opcode) \
    READER(uint32_t, vendor_err)       \
    READER(uint32_t, byte_len)         \
    READER(__be32, imm_data)           \
    READER(uint32_t, qp_num)           \
    READER(uint32_t, src_qp)           \
    READER(unsigned, wc_flags)         \
    READER(uint32_t, slid)             \
    READER(uint8_t, sl)                \
    READER(uint8_t, dlid_path_bits)

#define DEFINE_READER(type, field)                 \
    static type read_##field(struct ibv_cq_ex *ex) \
    {                                              \
        return ((struct cq *)ex)->current.field;   \
    }
READERS(DEFINE_READER)

static void offer_extended_polling(struct ibv_cq_ex *ex)
{
    ex->start_poll = start_poll;
    ex->next_poll = next_poll;
    ex->end_poll = end_poll;
#define OFFER_READER(type, field) ex->read_##field = read_##field;
    READERS(OFFER_READER)
}

static int check_attr(struct ibv_context *context, const struct ibv_cq_init_attr_ex *attr)
{
    static const char call[] = "ibv_create_cq";
    if (check_limit(call, "cqe", (int)attr->cqe, 1, MAX_CQE) ||
        check_limit(call, "comp_vector", (int)attr->comp_vector, 0, context->num_comp_vectors - 1))
        return EINVAL;
    if ((attr->wc_flags & ~(uint64_t)IBV_WC_STANDARD_FLAGS) ||
        (attr->comp_mask & ~IBV_CQ_INIT_ATTR_MASK_FLAGS) ||
        (attr->comp_mask && (attr->flags & ~IBV_CREATE_CQ_ATTR_SINGLE_THREADED)))
        return model_refuse(EOPNOTSUPP, "ibv_create_cq_ex: the device has only "
                                        "IBV_WC_STANDARD_FLAGS, and only the SINGLE_THREADED flag");
    if (attr->channel && object_is_inherited(&channel_of(attr->channel)->object))
        return refuse_inherited(call);
    if (attr->channel && attr->channel->context != context)
        return model_refuse(EINVAL, "%s: the channel belongs to another context", call);
    return 0;
}

static int create(struct cq *cq, struct ibv_context *context,
                  const struct ibv_cq_init_attr_ex *attr)
{
    memset(cq, 0, sizeof(*cq));
    cq->ibv = (struct ibv_cq){.context = context,
                              .channel = attr->channel,
                              .cq_context = attr->cq_context,
                              .mutex = PTHREAD_MUTEX_INITIALIZER,
                              .cond = PTHREAD_COND_INITIALIZER};
    int error = check_attr(context, attr);
    if (error ||
        (error = pin_ring("ibv_create_cq", context, &cq->object, attr->cqe * PINNED_PER_CQE)))
        return error;
    if (cq_create(cq, attr->cqe)) {
        object_unpin(&cq->object);
        return refuse_no_memory("ibv_create_cq");
    }
    offer_extended_polling(&cq->ex);
    if (attr->channel) {
        channel_add(channel_of(attr->channel), &cq->in_channel);
        attr->channel->refcnt = ++channel_of(attr->channel)->object.users;
    }
    object_add(&cq->object, KIND_CQ, context_of(context));
    return 0;
}

struct ibv_cq_ex *op_create_cq_ex(struct ibv_context *context, struct ibv_cq_init_attr_ex *attr)
{
    if (ENTER_TO_CREATE(ibv_create_cq, context, KIND_CQ))
        return NULL;
    struct cq *cq = aligned_alloc(CACHE_LINE, sizeof(*cq));
    return verb_leave_with(cq, cq ? create(cq, context, attr) : ENOMEM);
}

MODEL_EXPORT struct ibv_cq *ibv_create_cq(struct ibv_context *context, int cqe, void *cq_context,
                                          struct ibv_comp_channel *channel, int comp_vector)
{
    return (struct ibv_cq *)op_create_cq_ex(
        context,
        &(struct ibv_cq_init_attr_ex){
            .cqe = cqe, .cq_context = cq_context, .channel = channel, .comp_vector = comp_vector});
}

static int resize(struct cq *cq, int cqe)
{
    static const char call[] = "ibv_resize_cq";
    struct object charged = {0};
    int error = check_limit(call, "cqe", cqe, 1, MAX_CQE);
    if (error || (error = pin_ring(call, cq->ibv.context, &charged, (size_t)cqe * PINNED_PER_CQE)))
        return error;
    error = cq_resize(cq, cqe);
    object_unpin(error ? &charged : &cq->object);
    cq->object.pinned_bytes += charged.pinned_bytes;
    if (error == EINVAL)
        return model_refuse(EINVAL, "%s: it holds more than %d unpolled completions", call, cqe);
    return error ? refuse_no_memory(call) : 0;
}

MODEL_EXPORT int ibv_resize_cq(struct ibv_cq *ibv, int cqe)
{
    struct cq *cq = (struct cq *)ibv;
    int error = ENTER_OBJECT(ibv_resize_cq, &cq->object);
    return error ? error : verb_leave(resize(cq, cqe));
}

MODEL_EXPORT int ibv_destroy_cq(struct ibv_cq *ibv)
{
    static const char call[] = "ibv_destroy_cq";
    struct cq *cq = (struct cq *)ibv;
    int result;
    if (!verb_enter_to_destroy(call, &cq->object, &result))
        return result;
    if (ibv->channel) {
        channel_remove(channel_of(ibv->channel), &cq->in_channel);
        ibv->channel->refcnt = --channel_of(ibv->channel)->object.users;
    }
    uint32_t async_events = events_withdraw(&cq->object);
    object_remove(&cq->object);
    cq_destroy(cq);
    verb_leave(0);

    await_acknowledgements(call, &ibv->mutex, &ibv->cond, &ibv->comp_events_completed,
                           cq->in_channel.events_taken);
    await_acknowledgements(call, &ibv->mutex, &ibv->cond, &ibv->async_events_completed,
                           async_events);
    free(cq);
    return 0;
}
