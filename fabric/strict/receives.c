/*
 * A buffer that is posted twice is reported once two messages arrive in it with no send between
 * them. A ping-pong that posts one buffer many times is safe, because each message is sent only
 * after the reply to the last. Identical messages are safe too.
 */
#include "strict/receives.h"

#include "model/mistakes.h"
#include "strict/early_use.h"

enum {
    ARRIVALS_KEPT = 16
};

/* A message that has reached its buffer. */
struct arrival {
    struct range bytes;
    uint64_t checksum; /* 0 if it is not known */
    struct label label;
    uint64_t time;     /* receive_clock when it arrived */
    uint64_t requests; /* strict.requests when it arrived */
    const struct shared_rq *rq;
    uint32_t claimed; /* rq->taken when it arrived */
};

static struct arrival arrivals[ARRIVALS_KEPT];
static uint64_t arrival_count, receive_clock;

/* The first buffer that takes payload. Many programs send every GRH to one place. */
static struct range first_payload(struct shared_rq *rq, uint32_t index, uint32_t length,
                                  bool is_datagram)
{
    const struct ibv_sge *buffers = rq_buffers(rq, index);
    uint32_t skip = is_datagram ? GRH_BYTES : 0;
    for (uint32_t i = 0; i < rq->receives[index].sge_count && length > skip; i++) {
        uint32_t bytes = min_u64(buffers[i].length, length);
        if (bytes > skip)
            return range_of(
                &(struct ibv_sge){buffers[i].addr + skip, bytes - skip, buffers[i].lkey});
        skip -= bytes;
        length -= bytes;
    }
    return (struct range){0};
}

static bool is_ud(uint32_t qpn)
{
    uint64_t status;
    struct qp_record *record = record_find(qpn, &status);
    return record && record->type == IBV_QPT_UD;
}

static void posted(struct shared_rq *rq, uint32_t index, uint32_t qpn)
{
    struct range buffer = first_payload(rq, index, UINT32_MAX, rq->serves_ud);
    struct label label = {"RECV", qpn, rq->receives[index].wr_id};
    lock_take(&strict.lock);
    rq->post_times[index] = ++receive_clock;
    if (!early_use_skip_shared(buffer))
        early_use_watch(rq, index, label, buffer, true);
    lock_release(&strict.lock);
}

static bool collides(const struct arrival *earlier, const struct arrival *arrival, uint32_t index)
{
    const struct shared_rq *rq = arrival->rq;
    if (rq->post_times[index] > earlier->time || !ranges_overlap(earlier->bytes, arrival->bytes))
        return false;
    if (arrival->checksum && arrival->checksum == earlier->checksum &&
        arrival->bytes.start == earlier->bytes.start)
        return false;
    return earlier->requests == arrival->requests ||
           (earlier->rq == rq && is_after(earlier->claimed, rq->receives[index].position));
}

static void record_arrival(const struct arrival *arrival, uint32_t index)
{
    for (size_t i = 0; i < ARRIVALS_KEPT; i++) {
        if (!collides(&arrivals[i], arrival, index))
            continue;
        model_mistake(MISTAKE_POSTED_TWICE,
                      "ibv_post_recv: " LABEL " and " LABEL " were posted together with the buffer "
                      "at %#llx, so the second message may overwrite the first before it is read",
                      LABEL_ARGS(arrivals[i].label), LABEL_ARGS(arrival->label),
                      (unsigned long long)arrival->bytes.iova);
        break;
    }
    arrivals[arrival_count++ % ARRIVALS_KEPT] = *arrival;
}

static void completes(struct shared_rq *rq, uint32_t index, const struct ibv_wc *wc,
                      struct iovec payload)
{
    bool has_payload = wc->status == IBV_WC_SUCCESS && wc->opcode == IBV_WC_RECV;
    struct range bytes =
        first_payload(rq, index, has_payload ? wc->byte_len : 0, is_ud(wc->qp_num));
    uint64_t checksum = payload.iov_base ? checksum_add(0, payload.iov_base, payload.iov_len) : 0;
    const struct ibv_sge *buffers = rq_buffers(rq, index);
    lock_take(&strict.lock);
    early_use_check(rq, index, bytes, wc->qp_num);
    for (uint32_t i = 0; i < rq->receives[index].sge_count; i++)
        early_use_skip_shared(range_of(&buffers[i]));
    record_arrival(&(struct arrival){bytes,
                                     checksum,
                                     {"RECV", wc->qp_num, wc->wr_id},
                                     ++receive_clock,
                                     strict.requests,
                                     rq,
                                     rq->taken},
                   index);
    lock_release(&strict.lock);
}

static void emptied(struct shared_rq *rq)
{
    lock_take(&strict.lock);
    early_use_abandon(rq);
    lock_release(&strict.lock);
}

const struct receive_observer strict_receive_observer = {posted, completes, emptied};
