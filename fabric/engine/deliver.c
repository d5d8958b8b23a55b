#include "engine/deliver.h"

#include "memory/copy.h"
#include "memory/key_check.h"
#include "memory/windows.h"

#include <inttypes.h>
#include <netinet/ip.h>

enum {
    RECEIVE_ACCESS = ACCESS_LOCAL | IBV_ACCESS_LOCAL_WRITE,
    NEXT_HEADER_IB = 0x1b,
    TRANSPORT_BYTES = 12 + 8 + 4, /* base and datagram headers, and the CRC */
    UDP_BYTES = 8,
    MAX_SCATTERED_BYTES = 64, /* what mlx5 puts in a CQE of 128 bytes; half in one of 64 */
    /* RoCE cards report the kind of header in wc.sl, and UCX reads it. */
    HEADER_ROCE_V1 = 0,
    HEADER_IPV6 = 1,
    HEADER_IPV4 = 2
};

struct delivery {
    struct request *request;
    struct sink *sink;
    struct taken_receive receive;
    enum ibv_wc_status status; /* the receiver's */
    unsigned flags;            /* enum slot_flag */
    uint32_t length;           /* wc.byte_len */
    uint32_t skipped;          /* bytes at the start of the buffer, for an absent GRH */
    uint8_t service_level;
    struct cursor payload;
};

static COLD enum verdict find_no_receive(struct request *request)
{
    struct path *path = &request->qp->path;
    bool is_iwarp = path->to->link == MODEL_IWARP;
    const char *whose = path->sink.rq->is_srq ? "the SRQ of QP" : "QP";
    if (accessors_left_orphans(path->sink.scope.owner))
        service_request(path->sink.scope.owner, TASK_ORPHANS);
    request_verdict(request, RNR_NAK, is_iwarp ? IBV_WC_REM_OP_ERR : IBV_WC_SUCCESS,
                    "%s %#x has no receive posted%s",
                    path->sink.record == path->responder ? whose : "SRQ", path->sink.scope.number,
                    is_iwarp ? ", which on iWARP ends the connection" : "");
    if (!is_iwarp)
        return RNR_NAK;
    record_fail(path->responder, path->status, MARK_FATAL);
    return REJECTED;
}

/* A receive stays with its queue pair until a message completes it. */
static bool take_or_keep_receive(struct delivery *delivery, struct inbound *inbound)
{
    struct shared_rq *rq = delivery->sink->rq;
    if (!inbound->has_receive && !rq_take(rq, model_self, &inbound->receive))
        return false;
    RELEASE(rq->receives[inbound->receive.index].state, RECEIVE_FILLING);
    inbound->has_receive = true;
    delivery->receive = inbound->receive;
    delivery->length += inbound->offset;
    return true;
}

void deliver_abandon(struct qp *qp, struct inbound *inbound)
{
    if (!inbound->has_receive)
        return;
    struct shared_rq *rq = qp_shared_rq(qp);
    rq->receives[inbound->receive.index].state = RECEIVE_POSTED;
    rq_give_back(rq, model_self, inbound->receive.position);
    inbound->has_receive = false;
}

static inline bool start(struct delivery *delivery, struct request *request)
{
    delivery->request = request;
    delivery->sink = &request->qp->path.sink;
    delivery->status = IBV_WC_SUCCESS;
    delivery->flags = request->operation->slot_flags;
    delivery->length = request->length;
    delivery->skipped = 0;
    delivery->payload = request_payload(request);
    if (UNLIKELY(request->inbound))
        return take_or_keep_receive(delivery, request->inbound);
    return rq_take(delivery->sink->rq, delivery->sink->scope.owner, &delivery->receive);
}

static COLD enum verdict give_up(struct delivery *delivery, enum verdict verdict)
{
    if (!delivery->request->inbound)
        rq_give_back(delivery->sink->rq, delivery->sink->scope.owner, delivery->receive.position);
    return verdict;
}

static inline void fill_slot(struct delivery *delivery, const struct claim *claim)
{
    struct request *request = delivery->request;
    struct slot *slot = claim->slot;
    struct cursor payload = delivery->payload;
    if (delivery->flags & (SLOT_INLINE | SLOT_BOUNCED))
        cursor_copy(&payload, TO_PEER,
                    delivery->flags & SLOT_INLINE ? slot->payload : claim->bounce,
                    delivery->length - delivery->skipped);
    slot->length = delivery->length;
    slot->immediate = request->wr->imm_data;
    slot->qpn_and_status = status_number(request->qp->path.status) | delivery->status << 24;
    slot->rq = arena_offset(delivery->sink->rq);
    slot->receive = delivery->receive.index;
    slot->flags = delivery->flags;
    if (delivery->flags & SLOT_DATAGRAM)
        slot->source =
            (struct datagram_source){request->qp->ibv.qp_num, request->qp->path.arrival.source_lid,
                                     delivery->service_level, request->qp->path.arrival.path_bits};
}

/* Fail the responder, or invalidate the key, before the receiver can see the CQE. */
static COLD void take_effect(struct delivery *delivery)
{
    struct path *path = &delivery->request->qp->path;
    uint32_t key = delivery->request->wr->invalidate_rkey;
    /* Anyone can send a datagram that is too long, so that must not stop a UD QP. */
    if (delivery->status == IBV_WC_LOC_LEN_ERR && path->responder->type == IBV_QPT_UD)
        return;
    if (delivery->status != IBV_WC_SUCCESS)
        record_fail(path->responder, path->status,
                    delivery->status == IBV_WC_LOC_ACCESS_ERR ? MARK_ACCESS_ERROR : 0);
    else if (cas32(&key_record(key)->key, key, 0))
        key_record(key)->generation++;
}

static inline enum claim_result complete_receive(struct delivery *delivery)
{
    struct request *request = delivery->request;
    struct claim *claim = &request->qp->path.claim;
    struct shared_cq *cq = delivery->sink->cq;
    uint32_t bounced = delivery->flags & SLOT_BOUNCED ? delivery->length - delivery->skipped : 0;
    do {
        enum claim_result result = ring_claim(cq, bounced, claim);
        if (UNLIKELY(result != CLAIMED))
            return result;
        if (UNLIKELY(!ring_may_fill(request->accessor, claim)))
            return CLAIM_BUSY;
        if (UNLIKELY(delivery->status || (delivery->flags & SLOT_INVALIDATED)))
            take_effect(delivery);
        fill_slot(delivery, claim);
        if (UNLIKELY(request->inbound) && !delivery->status)
            request->inbound->on_success(request);
        checker_release(shared);
    } while (UNLIKELY(!ring_publish(claim)));
    if (UNLIKELY(request->inbound))
        request->inbound->has_receive = false;
    cq_notify(cq, delivery->status || (request->wr->send_flags & IBV_SEND_SOLICITED));
    return CLAIMED;
}

static COLD enum verdict find_no_slot(struct delivery *delivery, enum claim_result result)
{
    struct request *request = delivery->request;
    if (result != CLAIM_OVERRUN)
        return give_up(delivery,
                       request_verdict(request, BUSY, IBV_WC_SUCCESS, "the peer is busy"));
    cq_overrun(delivery->sink->cq);
    return give_up(delivery, request_dropped(request, "the CQ of QP %#x has overrun",
                                             status_number(request->qp->path.status)));
}

static inline enum verdict finish(struct delivery *delivery)
{
    enum claim_result result = complete_receive(delivery);
    return LIKELY(result == CLAIMED) ? DONE : find_no_slot(delivery, result);
}

static COLD enum verdict fail_receive(struct delivery *delivery, enum ibv_wc_status status)
{
    delivery->status = status;
    delivery->flags = 0;
    enum verdict verdict = finish(delivery);
    return verdict == DONE ? REJECTED : verdict;
}

static COLD enum verdict refuse_buffers(struct delivery *delivery, const struct ibv_sge *bad,
                                        uint32_t missing_bytes)
{
    struct request *request = delivery->request;
    uint32_t number = status_number(request->qp->path.status);
    request->refused_at = delivery->length - missing_bytes;
    if (bad)
        request_verdict(request, REJECTED, IBV_WC_REM_OP_ERR,
                        "the receive at QP %#x completes with IBV_WC_LOC_PROT_ERR: its %s", number,
                        KEY_TEXT(&delivery->sink->receive_scope, bad, RECEIVE_ACCESS));
    else
        request_verdict(
            request, REJECTED, IBV_WC_REM_INV_REQ_ERR,
            "the receive at QP %#x completes with IBV_WC_LOC_LEN_ERR: %u bytes%s overrun "
            "its buffer of %u by %u",
            number, delivery->length,
            delivery->flags & SLOT_DATAGRAM ? ", with the 40 that UD keeps for a GRH," : "",
            delivery->length - missing_bytes, missing_bytes);
    return fail_receive(delivery, bad ? IBV_WC_LOC_PROT_ERR : IBV_WC_LOC_LEN_ERR);
}

static bool arrives_in_cqe(const struct delivery *delivery)
{
    return delivery->length <= MAX_SCATTERED_BYTES && !(delivery->flags & SLOT_DATAGRAM) &&
           model_device_at(delivery->request->qp->path.to->device)->scatters_to_cqe;
}

/* On a card, ibv_poll_cq() would store the message at the iova, and most likely crash. */
static COLD enum verdict refuse_scatter(struct delivery *delivery, const struct ibv_sge *buffer)
{
    struct request *request = delivery->request;
    model_complain("the receive at QP %#x fails: its card has scatter_to_cqe, so the processor "
                   "would copy this message of %u bytes to %#" PRIx64
                   ", which is no host address; receive up to %d bytes into host memory",
                   status_number(request->qp->path.status), delivery->length, buffer->addr,
                   MAX_SCATTERED_BYTES);
    request_verdict(request, REJECTED, IBV_WC_REM_OP_ERR, "its receive is not in host memory");
    return fail_receive(delivery, IBV_WC_LOC_PROT_ERR);
}

/* Whether the sender can store the payload, and whether the receiver can copy it from the ring. */
struct copy_methods {
    bool by_stores, by_receiver;
};

/* Returns whether the receiver may copy. Deregistering reads the flag after it revokes the key. */
static bool mark_region(uint32_t key)
{
    _Atomic uint16_t *access = &key_record(key)->access;
    if (UNLIKELY(!(*access & ACCESS_TOOK_MESSAGES)))
        *access |= ACCESS_TOOK_MESSAGES;
    return (*access & ACCESS_UNTRANSLATED) && key_is_valid(key);
}

/* Check the buffers that the message fills. */
static inline enum verdict check_buffers(struct delivery *delivery, struct copy_methods *methods)
{
    const struct scope *scope = &delivery->sink->receive_scope;
    uint32_t left = delivery->length;
    *methods = (struct copy_methods){!delivery->sink->rq->is_observed, true};
    for (unsigned i = 0; left && i < delivery->receive.sge_count; i++) {
        const struct ibv_sge *buffer = &delivery->receive.buffers[i];
        struct ibv_sge part = {buffer->addr, min_u64(left, buffer->length), buffer->lkey};
        struct place place;
        if (!part.length)
            continue;
        if (UNLIKELY(!key_find(scope, &part, RECEIVE_ACCESS, &place))) {
            report_remapping(delivery->request, scope, &part, RECEIVE_ACCESS);
            return refuse_buffers(delivery, &part, left);
        }
        if (UNLIKELY(place.address != part.addr) && arrives_in_cqe(delivery))
            return refuse_scatter(delivery, &part);
        methods->by_stores &= place.file || scope->owner == model_self;
        methods->by_receiver &= mark_region(part.lkey);
        left -= part.length;
    }
    return UNLIKELY(left) ? refuse_buffers(delivery, NULL, left) : DONE;
}

enum copy_result deliver_bytes(struct accessor *accessor, const struct scope *scope,
                               const struct taken_receive *receive, uint32_t skip, uint32_t length,
                               struct cursor *payload)
{
    const struct ibv_sge *buffer = receive->buffers;
    for (uint32_t left = length, i = 0; left && i < receive->sge_count; i++) {
        uint32_t bytes = min_u64(left, buffer[i].length), skipped = min_u64(skip, bytes);
        struct ibv_sge part = {buffer[i].addr + skipped, bytes - skipped, buffer[i].lkey};
        struct place place;
        left -= bytes;
        skip -= skipped;
        if (!part.length)
            continue;
        accessor->key = part.lkey;
        if (!key_find(scope, &part, RECEIVE_ACCESS, &place))
            return COPY_INTERRUPTED;
        enum copy_result result = copy_bytes(accessor, TO_PEER, &place, payload, part.length);
        if (result != COPY_DONE)
            return result;
    }
    return COPY_DONE;
}

static enum verdict deliver_large(struct delivery *delivery, struct copy_methods methods)
{
    if (!methods.by_stores && methods.by_receiver &&
        delivery->length <= MAX_BOUNCED_BYTES + GRH_BYTES) {
        delivery->flags |= SLOT_BOUNCED;
        enum claim_result result = complete_receive(delivery);
        if (result != CLAIM_NO_BOUNCE)
            return result == CLAIMED ? DONE : find_no_slot(delivery, result);
        delivery->flags ^= SLOT_BOUNCED | SLOT_WANTED_BOUNCE;
    }
    enum copy_result result =
        deliver_bytes(delivery->request->accessor, &delivery->sink->receive_scope,
                      &delivery->receive, delivery->skipped, delivery->length, &delivery->payload);
    return result == COPY_DONE ? finish(delivery)
                               : give_up(delivery, copy_verdict(delivery->request, result));
}

/* One packet of a SEND that has several. */
static enum verdict deliver_part(struct delivery *delivery, const struct inbound *inbound)
{
    enum copy_result result =
        deliver_bytes(delivery->request->accessor, &delivery->sink->receive_scope,
                      &delivery->receive, inbound->offset, delivery->length, &delivery->payload);
    if (result != COPY_DONE)
        return copy_verdict(delivery->request, result);
    return inbound->is_last ? finish(delivery) : DONE;
}

static uint16_t ip_checksum(const struct iphdr *header)
{
    uint16_t words[sizeof(*header) / 2];
    uint32_t sum = 0;
    memcpy(words, header, sizeof(words));
    for (size_t i = 0; i < COUNT_OF(words); i++)
        sum += words[i];
    sum = (sum & 0xffff) + (sum >> 16);
    return ~(sum + (sum >> 16));
}

static void build_ipv4(const struct ibv_global_route *route, const union ibv_gid *source,
                       uint32_t bytes, uint8_t hop_limit, uint8_t grh[GRH_BYTES])
{
    struct iphdr header = {
        .version = 4,
        .ihl = sizeof(header) / 4,
        .tos = route->traffic_class,
        .tot_len = htons(sizeof(header) + bytes),
        .frag_off = htons(IP_DF),
        .ttl = hop_limit,
        .protocol = IPPROTO_UDP,
        .saddr = htonl(model_ip_low_word(model_gid_to_ip(source))),
        .daddr = htonl(model_ip_low_word(model_gid_to_ip(&route->dgid))),
    };
    header.check = ip_checksum(&header);
    memset(grh, 0, GRH_BYTES - sizeof(header));
    memcpy(grh + GRH_BYTES - sizeof(header), &header, sizeof(header));
}

/* Build the first 40 bytes of a datagram's receive buffer. Returns the value for wc.sl. */
static uint8_t grh_build(const struct request *request, uint8_t grh[GRH_BYTES])
{
    static const struct model_gid moved_away;
    const struct ibv_global_route *route = &request->address->grh;
    uint8_t hop_limit = route->hop_limit - request->qp->path.arrival.is_routed;
    const struct model_gid *source = model_port_gid(request->qp->port, route->sgid_index);
    source = request->inbound ? &request->inbound->source : source ? source : &moved_away;
    bool is_v2 = source->type == IBV_GID_TYPE_ROCE_V2;
    uint32_t bytes = round_up(request->length, 4) + TRANSPORT_BYTES + (is_v2 ? UDP_BYTES : 0);
    if (is_v2 && model_ip_is_v4(model_gid_to_ip(&source->gid))) {
        build_ipv4(route, &source->gid, bytes, hop_limit, grh);
        return HEADER_IPV4;
    }
    struct ibv_grh header = {
        .version_tclass_flow = htonl(6U << 28 | route->traffic_class << 20 |
                                     (route->flow_label & IB_GRH_FLOWLABEL_MASK)),
        .paylen = htons(bytes),
        .next_hdr = is_v2 ? IPPROTO_UDP : NEXT_HEADER_IB,
        .hop_limit = hop_limit,
        .sgid = source->gid,
        .dgid = route->dgid,
    };
    memcpy(grh, &header, sizeof(header));
    if (request->qp->port->link == MODEL_IB)
        return request->address->sl;
    return is_v2 ? HEADER_IPV6 : HEADER_ROCE_V1;
}

static void frame_datagram(struct delivery *delivery, uint8_t grh[GRH_BYTES])
{
    struct request *request = delivery->request;
    delivery->flags |= SLOT_DATAGRAM;
    delivery->length += GRH_BYTES;
    delivery->service_level = request->address->sl;
    if (!request->address->is_global) {
        delivery->skipped = GRH_BYTES;
        return;
    }
    delivery->flags |= SLOT_GRH;
    delivery->service_level = grh_build(request, grh);
    request->pieces[0] = (struct iovec){grh, GRH_BYTES};
    delivery->payload.piece = request->pieces;
}

static COLD enum verdict refuse_invalidation(struct request *request)
{
    request->refused_at = request->length;
    request_verdict(request, REJECTED, IBV_WC_REM_ACCESS_ERR,
                    "invalidate_rkey %#x is no type 2 window that was bound through the peer's QP",
                    request->wr->invalidate_rkey);
    return responder_rejects(request);
}

enum verdict deliver_send(struct request *request)
{
    if (UNLIKELY(request->operation->slot_flags & SLOT_INVALIDATED) &&
        !window_can_be_invalidated(&request->qp->path.sink.scope, request->wr->invalidate_rkey))
        return refuse_invalidation(request);
    struct delivery delivery;
    if (UNLIKELY(!start(&delivery, request)))
        return find_no_receive(request);

    uint8_t grh[GRH_BYTES];
    bool is_datagram = request->qp->ibv.qp_type == IBV_QPT_UD;
    struct copy_methods methods;
    if (is_datagram)
        frame_datagram(&delivery, grh);
    enum verdict verdict = check_buffers(&delivery, &methods);
    if (UNLIKELY(verdict != DONE))
        return verdict;
    const struct inbound *inbound = request->inbound;
    if (UNLIKELY(inbound) && (inbound->offset || !inbound->is_last))
        return deliver_part(&delivery, inbound);
    if (!methods.by_receiver || delivery.length - delivery.skipped >
                                    (is_datagram ? SLOT_DATAGRAM_BYTES : SLOT_PAYLOAD_BYTES))
        return deliver_large(&delivery, methods);
    delivery.flags |= SLOT_INLINE;
    return finish(&delivery);
}

enum verdict deliver_write(struct request *request, const struct place *target)
{
    struct delivery delivery;
    if (!start(&delivery, request))
        return find_no_receive(request);
    enum copy_result result = request->length ? copy_bytes(request->accessor, TO_PEER, target,
                                                           &delivery.payload, request->length)
                                              : COPY_DONE;
    return result == COPY_DONE ? finish(&delivery)
                               : give_up(&delivery, copy_verdict(request, result));
}

COLD enum verdict deliver_refusal(struct request *request)
{
    struct delivery delivery;
    if (start(&delivery, request)) {
        delivery.status = IBV_WC_LOC_ACCESS_ERR;
        delivery.flags = 0;
        enum verdict verdict = finish(&delivery);
        if (verdict != DONE)
            return verdict;
    }
    return responder_rejects(request);
}
