#include "device/express.h"

#include "device/copy.h"
#include "device/counters.h"
#include "device/guard.h"
#include "device/views.h"
#include "device/visit.h"

enum {
    MAX_EXPRESS_BYTES = 128 << 10,
    RECEIVE_ACCESS =
        ACCESS_LOCAL | ACCESS_UNTRANSLATED | IBV_ACCESS_LOCAL_WRITE | ACCESS_TOOK_MESSAGES
};

static inline void gather(char *target, const struct ibv_send_wr *wr)
{
    const struct ibv_sge *buffer = wr->sg_list;
    for (const struct ibv_sge *end = buffer + wr->num_sge; buffer < end; buffer++) {
        uint32_t length = buffer->length;
        copy_small_or_large(target, (const char *)buffer->addr, length);
        target += length;
    }
}

/* If the visit is revoked this stops short, and no slot will be filled either. */
static inline void gather_guarded(struct visitor *visitor, char *target,
                                  const struct ibv_send_wr *wr)
{
    for (int i = 0; i < wr->num_sge; target += wr->sg_list[i++].length)
        guarded_copy(visitor, target, (const char *)wr->sg_list[i].addr, wr->sg_list[i].length);
}

static inline bool may_read_buffers(const struct qp *qp, const struct ibv_send_wr *wr)
{
    if (wr->send_flags & IBV_SEND_INLINE)
        return true;
    for (int i = 0; i < wr->num_sge; i++)
        if (!key_allows(&qp->scope, &wr->sg_list[i], ACCESS_LOCAL | ACCESS_UNTRANSLATED))
            return false;
    return true;
}

static inline bool complete_receive(struct qp *qp, struct visitor *visitor,
                                    const struct ibv_send_wr *wr, uint32_t length, uint16_t receive)
{
    struct link *link = &qp->link;
    struct shared_cq *cq = link->sink.cq;
    uint32_t rq = (char *)link->sink.rq - arena, qpn = status_number(link->status);
    uint32_t immediate = wr->imm_data;
    bool is_inline = length <= SLOT_PAYLOAD_BYTES;
    uint16_t flags =
        (is_inline ? SLOT_INLINE : 0) | (wr->opcode == IBV_WR_SEND ? 0 : SLOT_IMMEDIATE);
    struct claim claim = link->claim;
    do {
        if (UNLIKELY(ring_claim(cq, 0, &claim) != CLAIMED || !visit_may_fill(visitor, &claim)))
            return false;
        struct slot *slot = claim.slot;
        if (is_inline)
            gather(slot->payload, wr);
        slot->length = length;
        slot->immediate = immediate;
        slot->qpn_and_status = qpn;
        slot->rq = rq;
        slot->receive = receive;
        slot->flags = flags;
        checker_release(shared);
    } while (UNLIKELY(!ring_publish(&claim)));
    link->claim = claim;
    cq_announce(cq, wr->send_flags & IBV_SEND_SOLICITED);
    return true;
}

static inline bool send_message(struct qp *qp, struct visitor *visitor,
                                const struct ibv_send_wr *wr, uint32_t length)
{
    const struct sink *sink = &qp->link.sink;
    struct taken_receive receive;
    if (UNLIKELY(!rq_peek(sink->rq, &receive) || !receive.sge_count))
        return false;
    struct ibv_sge part = rq_peek_buffer(&receive);
    if (UNLIKELY(length > part.length))
        return false;
    part.length = length;

    char *view = NULL;
    if (length > SLOT_PAYLOAD_BYTES) {
        struct place place;
        visitor->key = part.lkey;
        if (!key_find(&sink->scope, &part, RECEIVE_ACCESS, &place) || !(view = view_of(&place)))
            return false;
    } else if (UNLIKELY(!key_allows(&sink->scope, &part, RECEIVE_ACCESS))) {
        return false;
    }
    /* The likely slot travels during the two claims. Asked for sooner, the poller takes it back. */
    if (!view && qp->link.claim.slot)
        prefetch_for_writing(qp->link.claim.slot + 1);
    if (UNLIKELY(!rq_claim(sink->rq, sink->scope.owner, &receive)))
        return false;
    if (view)
        gather_guarded(visitor, view, wr);
    if (LIKELY(complete_receive(qp, visitor, wr, length, receive.index)))
        return true;
    rq_give_back(sink->rq, sink->scope.owner, &receive);
    return false;
}

static inline bool write_bytes(struct qp *qp, struct visitor *visitor, const struct ibv_send_wr *wr,
                               uint32_t length)
{
    const struct link *link = &qp->link;
    struct ibv_sge range = {wr->wr.rdma.remote_addr, length, wr->wr.rdma.rkey};
    struct place place;
    if (wr->num_sge != 1 || !(link->settings.access & IBV_ACCESS_REMOTE_WRITE) ||
        !key_find(&link->sink.scope, &range, IBV_ACCESS_REMOTE_WRITE, &place) ||
        rq_may_cover(link->sink.rq, &range))
        return false;
    char *view = view_of(&place);
    const char *source = (const char *)wr->sg_list->addr;
    uint32_t body = length - smaller(length, TAIL_BYTES);
    return view && (!body || guarded_copy(visitor, view, source, body)) &&
           guarded_tail(visitor, view + body, source + body, length - body);
}

static inline bool is_simple(const struct qp *qp, const struct ibv_send_wr *wr, uint32_t *length)
{
    if (UNLIKELY((unsigned)wr->num_sge > qp->cap.max_send_sge ||
                 (unsigned)wr->opcode > IBV_WR_SEND_WITH_IMM ||
                 !(qp->link.express_opcodes & 1U << wr->opcode)))
        return false;
    uint64_t total = 0;
    for (int i = 0; i < wr->num_sge; i++)
        total += wr->sg_list[i].length;
    *length = total;
    return total <=
               (wr->send_flags & IBV_SEND_INLINE ? qp->cap.max_inline_data : MAX_EXPRESS_BYTES) &&
           total <= qp->link.safe_bytes;
}

bool express_send(struct qp *qp, const struct ibv_send_wr *wr, uint32_t *length_out)
{
    struct link *link = &qp->link;
    struct visitor *visitor = this_visitor;
    uint32_t length;
    if (UNLIKELY(!visitor || !is_simple(qp, wr, &length)))
        return false;
    bool is_write = wr->opcode == IBV_WR_RDMA_WRITE;

    visit_begin(visitor, link->sink.scope.owner, link->sink.scope.number,
                is_write ? wr->wr.rdma.rkey : 0);
    bool done =
        link_is_current(link, qp_destination(qp, wr)) && may_read_buffers(qp, wr) &&
        (is_write ? write_bytes(qp, visitor, wr, length) : send_message(qp, visitor, wr, length));
    if (LIKELY(done)) {
        uint32_t packets = count_packets(length, qp->settings.mtu);
        qp->psn += packets;
        record_expect_psn(link->responder, link->status, qp->psn);
        counters_add(qp->record, false, packets, length);
        *length_out = length;
    }
    visit_end(visitor);
    return done;
}
