#include "engine/fast_path.h"

#include "engine/captured.h"
#include "engine/schedule.h"
#include "memory/guard.h"
#include "memory/key_check.h"
#include "memory/views.h"
#include "shared/counters.h"

enum {
    MAX_FAST_PATH_BYTES = 128 << 10,
    MAX_GATHERED_BYTES = 256,
    STREAK_OF_A_STREAM = 4,
    SLOTS_AHEAD = 4,
    RECEIVES_AHEAD = 2,
    MAX_PREFETCHED_BYTES = 512,
    LOCAL_ACCESS = ACCESS_LOCAL | ACCESS_UNTRANSLATED,
    RECEIVE_ACCESS = LOCAL_ACCESS | IBV_ACCESS_LOCAL_WRITE | ACCESS_TOOK_MESSAGES
};

/* On iWARP a read needs other rights, and takes the slow path. */
static bool may_read(const struct qp *qp)
{
    const struct path *path = &qp->path;
    return path->settings.access & IBV_ACCESS_REMOTE_READ && path->settings.max_dest_rd_atomic &&
           qp->port->link != MODEL_IWARP;
}

void fast_path_open(struct qp *qp)
{
    struct path *path = &qp->path;
    if (path->fast.opcodes || schedule || model_wire_is_faulty() ||
        (model_has_captures() && captured_qp(qp)))
        return;
    path->fast = (struct fast_path){
        .opcodes = 1 << IBV_WR_SEND |
                   (qp->port->link == MODEL_IWARP ? 0 : 1 << IBV_WR_SEND_WITH_IMM) |
                   (path->settings.access & IBV_ACCESS_REMOTE_WRITE ? 1 << IBV_WR_RDMA_WRITE : 0) |
                   (may_read(qp) ? 1 << IBV_WR_RDMA_READ : 0),
        .max_bytes = {min_u64(path->safe_bytes, MAX_FAST_PATH_BYTES),
                      min_u64(path->safe_bytes, qp->cap.max_inline_data)},
        .rq = arena_offset(path->sink.rq),
        .qpn = status_number(path->status),
    };
}

static NOINLINE_FLAT bool cache_key(struct cached_key *cached, const struct scope *scope,
                                    struct ibv_sge range, unsigned access)
{
    if (!key_is_valid(range.lkey))
        return false;
    struct key_record *record = key_record(range.lkey);
    uint32_t generation = record->generation;
    uint64_t iova = record->iova, length = record->length;
    struct place place;
    if (!key_find(scope, &range, access, &place) || (record->access & ACCESS_HAS_HOLES))
        return false;
    char *view = view_of(&place);
    *cached = (struct cached_key){range.lkey, generation, &record->generation,
                                  iova,       length,     view ? view - (range.addr - iova) : NULL};
    return record->generation == generation;
}

static inline bool key_allows(struct cached_key *cached, const struct scope *scope,
                              struct ibv_sge range, unsigned access)
{
    uint64_t offset = range.addr - cached->iova;
    if (LIKELY(range.lkey == cached->key && cached->current &&
               *cached->current == cached->generation))
        return offset <= cached->length && range.length <= cached->length - offset;
    return cache_key(cached, scope, range, access);
}

static inline char *view_at(const struct cached_key *cached, uint64_t address)
{
    return cached->view + (address - cached->iova);
}

/* @payload is NULL if the message is already in the receive's buffer. */
static inline bool complete_receive(struct path *path, const struct ibv_send_wr *wr,
                                    const char *payload, uint32_t length, uint16_t receive)
{
    struct claim *claim = &path->claim;
    do {
        if (UNLIKELY(!ring_claim_next(path->sink.cq, claim) ||
                     !ring_may_fill(this_accessor, claim)))
            return false;
        struct slot *slot = claim->slot;
        uint32_t immediate = wr->imm_data, qpn = path->fast.qpn, rq = path->fast.rq;
        unsigned flags = wr->opcode == IBV_WR_SEND ? 0 : SLOT_IMMEDIATE;
        if (payload)
            copy_small(slot->payload, payload, length);
        slot->length = length;
        slot->immediate = immediate;
        slot->qpn_and_status = qpn;
        slot->rq = rq;
        slot->receive = receive;
        slot->flags = flags | (payload ? SLOT_INLINE : 0);
        checker_release(shared);
    } while (UNLIKELY(!ring_publish(claim)));
    return true;
}

/*
 * Whether this thread sends much more often than it receives. Prefetching then hides the latency of
 * cache misses. In a ping-pong it would only take the lines from the receiver's cache.
 */
static inline bool is_streaming(struct fast_path *fast)
{
    uint32_t streak = fast->streak;
    bool has_received = fast->slots_taken != slots_taken;
    fast->streak = has_received ? streak / 2 : streak + (streak < 4 * STREAK_OF_A_STREAM);
    fast->slots_taken = slots_taken;
    return streak >= STREAK_OF_A_STREAM;
}

static void prefetch_buffer(struct path *path, const struct taken_receive *taken, uint32_t length)
{
    if (taken->left <= RECEIVES_AHEAD)
        return;
    struct ibv_sge buffer =
        rq_peek_buffer(rq_buffers_at(path->sink.rq, taken->position + RECEIVES_AHEAD));
    if (buffer.lkey != path->fast.receive.key)
        return;
    for (uint32_t offset = 0; offset < min_u64(length, MAX_PREFETCHED_BYTES); offset += CACHE_LINE)
        prefetch_for_writing(view_at(&path->fast.receive, buffer.addr + offset));
}

static inline bool fill_buffer(char *view, const struct ibv_sge *header, const char *source,
                               uint32_t length)
{
    uint32_t skip = header ? header->length : 0;
    return (!header || guarded_copy(this_accessor, view, (const char *)header->addr, skip)) &&
           guarded_copy(this_accessor, view + skip, source, length - skip);
}

/* @length includes the @header, which only a message that is not small may have. */
static inline bool send_message(struct path *path, const struct ibv_send_wr *wr,
                                const struct ibv_sge *header, const char *source, uint32_t length,
                                bool is_small)
{
    const struct sink *sink = &path->sink;
    struct cached_key *cached = &path->fast.receive;
    struct taken_receive receive;
    if (UNLIKELY(!rq_peek(sink->rq, &receive) || !receive.sge_count))
        return false;
    struct ibv_sge buffer = rq_peek_buffer(receive.buffers);
    if (!is_small)
        this_accessor->key = buffer.lkey;
    if (UNLIKELY(length > buffer.length ||
                 !key_allows(cached, &sink->receive_scope, buffer, RECEIVE_ACCESS) ||
                 !(is_small || cached->view)))
        return false;

    if (UNLIKELY(!rq_claim(sink->rq, sink->scope.owner, &receive)))
        return false;
    if (UNLIKELY(
            (!is_small && !fill_buffer(view_at(cached, buffer.addr), header, source, length)) ||
            !complete_receive(path, wr, is_small ? source : NULL, length, receive.index))) {
        rq_give_back(sink->rq, sink->scope.owner, receive.position);
        return false;
    }
    cq_notify(sink->cq, wr->send_flags & IBV_SEND_SOLICITED);
    rq_prefetch(sink->rq, &receive);
    if (is_streaming(&path->fast)) {
        prefetch_for_writing(ring_slot(path->claim.ring, path->claim.position + SLOTS_AHEAD));
        if (!is_small && length < STRING_MOVE_BYTES)
            prefetch_buffer(path, &receive, length);
    }
    return true;
}

static NOINLINE_FLAT bool send_large(struct path *path, const struct ibv_send_wr *wr,
                                     const char *source, uint32_t length)
{
    return send_message(path, wr, NULL, source, length, false);
}

static NOINLINE_FLAT bool write_bytes(struct path *path, const struct ibv_send_wr *wr,
                                      const char *source, uint32_t length)
{
    struct ibv_sge range = {wr->wr.rdma.remote_addr, length, wr->wr.rdma.rkey};
    struct cached_key *cached = &path->fast.remote;
    if (!key_allows(cached, &path->sink.scope, range, IBV_ACCESS_REMOTE_WRITE) || !cached->view ||
        rq_may_cover(path->sink.rq, &range))
        return false;
    char *view = view_at(cached, range.addr);
    uint32_t body = length - min_u64(length, TAIL_BYTES);
    return (!body || guarded_copy(this_accessor, view, source, body)) &&
           guarded_tail(this_accessor, view + body, source + body, length - body);
}

static inline bool execute(struct qp *qp, const struct ibv_send_wr *wr,
                           const struct ibv_sge *buffer)
{
    struct path *path = &qp->path;
    const char *source = (const char *)buffer->addr;
    if (UNLIKELY(!path_is_current(path, qp_destination(qp, wr))))
        return false;
    if (!(wr->send_flags & IBV_SEND_INLINE) &&
        !key_allows(&path->fast.local, &qp->scope, *buffer, LOCAL_ACCESS))
        return false;
    if (wr->opcode == IBV_WR_RDMA_WRITE)
        return write_bytes(path, wr, source, buffer->length);
    if (buffer->length > SLOT_PAYLOAD_BYTES)
        return send_large(path, wr, source, buffer->length);
    return source && send_message(path, wr, NULL, source, buffer->length, true);
}

static inline void count_executed(struct qp *qp, bool is_read, uint32_t length)
{
    uint32_t packets = count_packets(length, qp->settings.mtu);
    qp->psn += packets;
    record_expect_psn(qp->path.responder, qp->path.status, qp->psn);
    counters_add(qp->record, is_read, packets, length);
}

static inline bool send_buffer(struct qp *qp, const struct ibv_send_wr *wr,
                               const struct ibv_sge *buffer)
{
    struct path *path = &qp->path;
    uint32_t length = buffer->length;
    if (UNLIKELY(length > path->fast.max_bytes[!!(wr->send_flags & IBV_SEND_INLINE)]))
        return false;
    /* Start fetching the next slot now, so that the cache miss overlaps the checks. */
    if (length <= SLOT_PAYLOAD_BYTES && wr->opcode != IBV_WR_RDMA_WRITE)
        ring_prefetch_next(&path->claim);
    access_begin(this_accessor, path->sink.scope.owner, path->sink.scope.number,
                 wr->opcode == IBV_WR_RDMA_WRITE ? wr->wr.rdma.rkey : 0);
    bool done = execute(qp, wr, buffer);
    if (LIKELY(done))
        count_executed(qp, false, length);
    access_end(this_accessor);
    return done;
}

/* A SEND of a header and a payload, each in a region. */
static NOINLINE_FLAT bool send_pair(struct qp *qp, const struct ibv_send_wr *wr, uint32_t *length)
{
    struct path *path = &qp->path;
    const struct ibv_sge *header = wr->sg_list, *payload = header + 1;
    uint64_t total = (uint64_t)header->length + payload->length;
    if (!header->length || payload->length <= SLOT_PAYLOAD_BYTES || total > path->fast.max_bytes[0])
        return false;
    access_begin(this_accessor, path->sink.scope.owner, path->sink.scope.number, 0);
    bool done = path_is_current(path, qp_destination(qp, wr)) &&
                key_allows(&path->fast.local, &qp->scope, *header, LOCAL_ACCESS) &&
                key_allows(&path->fast.payload, &qp->scope, *payload, LOCAL_ACCESS) &&
                send_message(path, wr, header, (const char *)payload->addr, total, false);
    if (LIKELY(done))
        count_executed(qp, false, total);
    access_end(this_accessor);
    *length = total;
    return done;
}

/* Gather a short inline list, such as a header and a payload, or an empty list, into one buffer. */
static NOINLINE_FLAT bool send_list(struct qp *qp, const struct ibv_send_wr *wr, uint32_t *length)
{
    char bytes[MAX_GATHERED_BYTES];
    uint32_t total = 0;
    if ((unsigned)wr->num_sge > qp->cap.max_send_sge)
        return false;
    if (wr->num_sge && !(wr->send_flags & IBV_SEND_INLINE))
        return wr->num_sge == 2 && wr->opcode != IBV_WR_RDMA_WRITE && send_pair(qp, wr, length);
    for (int i = 0; i < wr->num_sge; total += wr->sg_list[i++].length) {
        if (wr->sg_list[i].length > sizeof(bytes) - total)
            return false;
        copy_small_or_large(bytes + total, (const char *)wr->sg_list[i].addr,
                            wr->sg_list[i].length);
    }
    struct ibv_send_wr whole = *wr;
    whole.send_flags |= IBV_SEND_INLINE;
    *length = total;
    return send_buffer(qp, &whole, &(struct ibv_sge){(uintptr_t)bytes, total, 0});
}

static inline bool load(struct qp *qp, const struct ibv_send_wr *wr)
{
    struct path *path = &qp->path;
    const struct ibv_sge *buffer = wr->sg_list;
    struct ibv_sge range = {wr->wr.rdma.remote_addr, buffer->length, wr->wr.rdma.rkey};
    struct cached_key *cached = &path->fast.read_source;
    if (!path_is_current(path, qp_destination(qp, wr)) ||
        !key_allows(&path->fast.read_target, &qp->scope, *buffer,
                    LOCAL_ACCESS | IBV_ACCESS_LOCAL_WRITE) ||
        !key_allows(cached, &path->sink.scope, range, IBV_ACCESS_REMOTE_READ) || !cached->view ||
        rq_may_cover(path->sink.rq, &range))
        return false;
    checker_acquire(shared);
    copy_small_or_large((char *)buffer->addr, view_at(cached, range.addr), range.length);
    checker_release(shared);
    return !access_is_revoked(this_accessor);
}

static NOINLINE_FLAT bool read_bytes(struct qp *qp, const struct ibv_send_wr *wr, uint32_t *length)
{
    struct path *path = &qp->path;
    if (wr->num_sge != 1 || wr->send_flags & IBV_SEND_INLINE || !qp->settings.max_rd_atomic ||
        wr->sg_list->length > path->fast.max_bytes[0])
        return false;
    *length = wr->sg_list->length;
    access_begin(this_accessor, path->sink.scope.owner, path->sink.scope.number, wr->wr.rdma.rkey);
    bool done = load(qp, wr);
    if (LIKELY(done))
        count_executed(qp, true, *length);
    access_end(this_accessor);
    return done;
}

bool fast_path_send(struct qp *qp, const struct ibv_send_wr *wr, uint32_t *length)
{
    if (UNLIKELY((unsigned)wr->opcode > IBV_WR_SEND_WITH_IMM))
        return wr->opcode == IBV_WR_RDMA_READ && qp->path.fast.opcodes >> IBV_WR_RDMA_READ & 1 &&
               this_accessor && read_bytes(qp, wr, length);
    if (UNLIKELY(!(qp->path.fast.opcodes >> wr->opcode & 1) || !this_accessor))
        return false;
    if (UNLIKELY(wr->num_sge != 1))
        return send_list(qp, wr, length);
    *length = wr->sg_list->length;
    return send_buffer(qp, wr, wr->sg_list);
}
