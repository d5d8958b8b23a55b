#include "engine/wire_requester.h"

#include "engine/completer.h"
#include "engine/retry.h"
#include "engine/segment.h"
#include "model/explain.h"

enum {
    FIRST_WINDOW = 32,
    SMALLEST_WINDOW = 16,
    LARGEST_WINDOW_BYTES = 1 << 20,
    WINDOW_GROWTH = 4, /* for each round trip, once there has been a loss */
    ACKS_PER_WINDOW = 4,
    READ_PACKETS = 32, /* fixed, since a responder knows a duplicate by the request that it is in */
    MOST_REWINDS = 3,  /* after as many with no progress, only the timers retransmit */
    FIRST_PROBE_NS = 20 * MS,
    SHORTEST_PROBE_NS = MS,
    LONGEST_PROBE_NS = 250 * MS,
    PROBES_PER_TIMEOUT = 16,
    SHORTEST_TIMEOUT = 16 /* a peer in software may have to wait for a processor */
};

static uint32_t end_of(const struct wqe *wqe)
{
    return wqe->psn + wqe->packets;
}

/* The executed WQE that has @psn, from @wqe on; or NULL. */
static struct wqe *find_wqe(const struct qp *qp, struct wqe *wqe, uint32_t psn)
{
    while (wqe != qp->sq.next && !is_after(end_of(wqe), psn))
        wqe = wqe->next;
    return wqe == qp->sq.next ? NULL : wqe;
}

static struct wqe *oldest_wqe(const struct qp *qp)
{
    return find_wqe(qp, qp->sq.oldest, qp->wire->requester.oldest_psn);
}

static void fail(struct request *request, struct wqe *wqe)
{
    completer_explain_failure(request);
    wqe->state = WQE_FAILED;
    wqe->status = request->status;
}

void wire_requester_add(struct request *request, struct wqe *wqe)
{
    struct qp *qp = request->qp;
    struct wire_requester *self = &qp->wire->requester;
    wqe->psn = qp->psn;
    wqe->packets = request->operation->is_local ? 0 : request_packets(request);
    if (!wqe->packets)
        return;
    qp->psn += wqe->packets;
    wqe->responder_port = qp->port;
    self->sending = wqe;
    if (!self->window) {
        self->window = FIRST_WINDOW;
        self->probe_wait_ns = FIRST_PROBE_NS;
    }
}

static void go_back(struct qp *qp)
{
    struct wire_requester *self = &qp->wire->requester;
    self->next_psn = self->oldest_psn;
    self->sending = oldest_wqe(qp);
    self->awaited = 0;
    self->timed_since_ns = 0; /* An ACK could now be for either transmission. */
}

/* Whether @count more packets may be in flight. */
static bool window_allows(const struct wire_requester *self, uint32_t count)
{
    uint32_t in_flight = self->next_psn - self->oldest_psn;
    return !in_flight || (!self->is_probing && in_flight + count <= self->window);
}

static void note_sent(struct wire_requester *self, uint32_t count, bool is_answered,
                      uint64_t now_ns)
{
    if (is_answered && !self->timed_since_ns && self->next_psn == self->new_psn) {
        self->timed_psn = self->next_psn;
        self->timed_since_ns = now_ns;
    }
    self->unrequested = is_answered ? 0 : self->unrequested + count;
    self->next_psn += count;
    if (is_after(self->next_psn, self->new_psn))
        self->new_psn = self->next_psn;
}

/* These two return whether they have sent the WQE's last packet. */
static bool send_rd_atomic(struct request *request, const struct wqe *wqe, uint64_t now_ns)
{
    struct qp *qp = request->qp;
    struct wire_requester *self = &qp->wire->requester;
    while (self->next_psn != end_of(wqe)) {
        uint32_t index = self->next_psn - wqe->psn;
        uint32_t part = self->is_probing ? 1 : READ_PACKETS - index % READ_PACKETS;
        uint32_t count = min_u64(wqe->packets - index, part);
        if (self->awaited >= max_u64(qp->settings.max_rd_atomic, 1) || !window_allows(self, count))
            return false;
        struct packet packet = segment_request(request, wqe->psn, index);
        packet.length = min_u64(packet.length, (uint64_t)count * mtu_bytes(qp->settings.mtu));
        udp_add(&qp->wire->batch, &qp->wire->route, &packet);
        note_sent(self, count, true, now_ns);
        self->response_ends[(self->first_awaited + self->awaited++) % WIRE_MAX_RD_ATOMIC] =
            self->next_psn;
    }
    return true;
}

static bool send_payload(struct request *request, struct wqe *wqe, uint64_t now_ns)
{
    struct qp *qp = request->qp;
    struct wire_requester *self = &qp->wire->requester;
    if (!request_gather(request)) {
        fail(request, wqe);
        return false;
    }
    struct cursor payload =
        wire_payload_from(request, (self->next_psn - wqe->psn) * mtu_bytes(qp->settings.mtu));
    while (self->next_psn != end_of(wqe) && window_allows(self, 1)) {
        struct packet packet = segment_request(request, wqe->psn, self->next_psn - wqe->psn);
        packet.wants_ack |= self->is_probing ||
                            self->unrequested + 1 >= self->window / ACKS_PER_WINDOW ||
                            self->next_psn + 1 - self->oldest_psn >= self->window;
        wire_add(qp, &qp->wire->route, &packet, &payload);
        note_sent(self, 1, packet.wants_ack, now_ns);
    }
    return self->next_psn == end_of(wqe);
}

static bool send_wqe(struct qp *qp, struct wqe *wqe, uint64_t now_ns)
{
    struct request request;
    request_init(&request, qp, &wqe->wr);
    if (request.operation->is_rd_atomic)
        return send_rd_atomic(&request, wqe, now_ns);
    struct accessor *accessor = wire_access_begin(qp);
    if (!accessor)
        return false;
    bool is_sent = send_payload(&request, wqe, now_ns);
    wire_access_end(accessor);
    return is_sent;
}

static uint64_t timeout_from(const struct qp *qp, uint64_t now_ns)
{
    unsigned timeout = qp->settings.timeout;
    return timeout ? now_ns + ack_timeout_ns(max_u64(timeout, SHORTEST_TIMEOUT)) : NO_DEADLINE;
}

static COLD void time_out(struct qp *qp, struct wqe *wqe)
{
    struct request request;
    request_init(&request, qp, &wqe->wr);
    request_dropped(
        &request,
        "nothing acknowledges PSN %#x: QP %#x at %s is gone or not ready, its rq_psn is "
        "not this sq_psn, or the network drops the packets (see `verbena doctor`)",
        qp->wire->requester.oldest_psn & MASK_24, qp->settings.dest_qpn,
        MODEL_IP_TEXT(qp->wire->route.address));
    unsigned tries = ++qp->wire->requester.timeouts;
    request_explain(&request, "gets no answer (try %u of %u)", tries, qp->settings.retry_cnt + 1);
    if (retry_runs_out(&request, tries))
        fail(&request, wqe);
}

static COLD void probe(struct qp *qp, uint64_t now_ns)
{
    struct wire_requester *self = &qp->wire->requester;
    go_back(qp);
    self->is_probing = true;
    self->probe_wait_ns = min_u64(2 * self->probe_wait_ns, LONGEST_PROBE_NS);
    if (now_ns >= self->timeout_due_ns && self->sending) {
        self->timeout_due_ns = timeout_from(qp, now_ns);
        time_out(qp, self->sending);
    }
    /* A socket that other queue pairs keep full drops most probes. That must not fail this one. */
    uint64_t longest_ns =
        self->timeouts ? (timeout_from(qp, now_ns) - now_ns) / PROBES_PER_TIMEOUT : NO_DEADLINE;
    self->probe_due_ns = now_ns + min_u64(self->probe_wait_ns, longest_ns);
}

bool wire_requester_send(struct qp *qp, uint64_t now_ns)
{
    struct wire_requester *self = &qp->wire->requester;
    if (UNLIKELY(qp->sq.retries.next_try_ns)) {
        if (qp->sq.retries.next_try_ns > now_ns)
            return false;
        qp->sq.retries.next_try_ns = 0;
    }
    if (self->probe_due_ns && now_ns >= min_u64(self->probe_due_ns, self->timeout_due_ns))
        probe(qp, now_ns);
    while (self->sending && self->sending->state != WQE_FAILED && window_allows(self, 1) &&
           send_wqe(qp, self->sending, now_ns))
        self->sending = find_wqe(qp, self->sending, self->next_psn);
    if (!self->probe_due_ns && self->oldest_psn != qp->psn) {
        self->probe_due_ns = now_ns + self->probe_wait_ns;
        self->timeout_due_ns = timeout_from(qp, now_ns);
    }
    return !self->sending;
}

uint64_t wire_requester_due(const struct qp *qp)
{
    const struct wire_requester *self = &qp->wire->requester;
    if (self->probe_due_ns)
        return min_u64(self->probe_due_ns, self->timeout_due_ns);
    return qp->sq.retries.next_try_ns ? qp->sq.retries.next_try_ns : NO_DEADLINE;
}

static void end_back_off(struct wire_requester *self)
{
    self->probe_wait_ns = min_u64(SHORTEST_PROBE_NS + 2 * self->round_trip_ns, LONGEST_PROBE_NS);
}

static void measure_round_trip(struct wire_requester *self)
{
    uint64_t sample_ns = monotonic_ns() - self->timed_since_ns;
    self->round_trip_ns =
        self->round_trip_ns ? (7 * self->round_trip_ns + sample_ns) / 8 : sample_ns;
    self->timed_since_ns = 0;
    end_back_off(self);
}

static void grow_window(struct qp *qp, uint32_t acknowledged)
{
    struct wire_requester *self = &qp->wire->requester;
    if (self->new_psn - self->oldest_psn < self->window / 2)
        return; /* The window has not been tried. */
    self->window_credit += acknowledged * (self->has_lost ? WINDOW_GROWTH : self->window);
    uint32_t growth = self->window_credit / self->window;
    self->window_credit %= self->window;
    self->window =
        min_u64(self->window + growth, count_packets(LARGEST_WINDOW_BYTES, qp->settings.mtu));
}

static void shrink_window(struct wire_requester *self)
{
    self->has_lost = true;
    self->window = max_u64(self->window / 2, SMALLEST_WINDOW);
}

/* The packets of @wqe before @psn have arrived, and so have their responses. */
static void advance(struct qp *qp, struct wqe *wqe, uint32_t psn)
{
    struct wire_requester *self = &qp->wire->requester;
    if (self->is_probing && psn == self->next_psn && psn != self->new_psn)
        shrink_window(self); /* Only the probe has arrived. */
    else
        grow_window(qp, psn - self->oldest_psn);
    self->oldest_psn = psn;
    if (psn == end_of(wqe))
        qp->sq.acknowledged = wqe->sequence;
    if (self->timed_since_ns && is_after(psn, self->timed_psn))
        measure_round_trip(self);
    for (; self->awaited && !is_after(self->response_ends[self->first_awaited], psn);
         self->awaited--)
        self->first_awaited = (self->first_awaited + 1) % WIRE_MAX_RD_ATOMIC;
    if (is_after(psn, self->next_psn)) {
        self->next_psn = psn;
        self->sending = find_wqe(qp, wqe, psn);
    }
    self->probe_due_ns = self->rewinds = self->timeouts = 0;
    self->is_probing = self->gap.is_open = false;
    qp->sq.retries = (struct retries){0};
}

/* Returns false if a response before @psn is missing, which no later packet can stand for. */
static bool acknowledge_before(struct qp *qp, uint32_t psn)
{
    struct wire_requester *self = &qp->wire->requester;
    for (struct wqe *wqe = qp->sq.oldest; self->oldest_psn != psn;) {
        wqe = find_wqe(qp, wqe, self->oldest_psn);
        if (wqe->state == WQE_FAILED || wqe_operation(wqe)->is_rd_atomic)
            return false;
        advance(qp, wqe, is_after(psn, end_of(wqe)) ? end_of(wqe) : psn);
    }
    return true;
}

static void recover_from_loss(struct qp *qp)
{
    struct wire_requester *self = &qp->wire->requester;
    if (self->rewinds == MOST_REWINDS || qp->sq.retries.next_try_ns)
        return;
    self->rewinds++;
    /* Under heavy loss no round trip can be measured, but this shows that probes were needed. */
    if (self->round_trip_ns)
        end_back_off(self);
    else
        self->probe_wait_ns = FIRST_PROBE_NS;
    shrink_window(self);
    go_back(qp);
}

/* Acknowledge all before @psn. If that shows a lost response, ask for it again. */
static bool is_in_sequence(struct qp *qp, uint32_t psn)
{
    if (acknowledge_before(qp, psn))
        return true;
    if (gap_is_new(&qp->wire->requester.gap, psn))
        recover_from_loss(qp);
    return false;
}

static COLD void wait_for_receive(struct request *request, struct wqe *wqe, uint8_t timer)
{
    struct qp *qp = request->qp;
    struct wire_requester *self = &qp->wire->requester;
    if (qp->sq.retries.next_try_ns)
        return;
    qp->path.settings.min_rnr_timer = timer;
    request_verdict(request, RNR_NAK, IBV_WC_SUCCESS, "QP %#x at %s has no receive posted",
                    qp->settings.dest_qpn, MODEL_IP_TEXT(qp->wire->route.address));
    if (!retry_arrange(request, RNR_NAK))
        fail(request, wqe);
    go_back(qp);
    self->is_probing = true;
    self->probe_due_ns = self->timeouts = 0;
}

static COLD void receive_nak(struct qp *qp, uint8_t syndrome, uint32_t psn)
{
    bool is_oldest = acknowledge_before(qp, psn);
    bool is_rnr = (syndrome & SYNDROME_KIND_MASK) == SYNDROME_RNR;
    struct wqe *wqe = find_wqe(qp, qp->sq.oldest, psn);
    struct request request;
    request_init(&request, qp, &wqe->wr);
    if (wqe->state == WQE_FAILED)
        return;
    if (syndrome == SYNDROME_SEQUENCE_ERROR || (is_rnr && !is_oldest)) {
        recover_from_loss(qp);
    } else if (is_rnr) {
        wait_for_receive(&request, wqe, syndrome & SYNDROME_VALUE_MASK);
    } else if (syndrome > SYNDROME_NAK && syndrome <= SYNDROME_OPERATION_ERROR) {
        request_verdict(&request, REJECTED, segment_status(syndrome),
                        "QP %#x at %s has sent a NAK; --explain there says why",
                        qp->settings.dest_qpn, MODEL_IP_TEXT(qp->wire->route.address));
        fail(&request, wqe);
        go_back(qp);
    }
}

static void store_response(struct request *request, uint32_t offset, const void *bytes, size_t size)
{
    if (!request_gather(request))
        return;
    struct cursor buffers = wire_payload_from(request, offset);
    cursor_copy(&buffers, FROM_PEER, (void *)bytes, size);
}

static void receive_response(struct qp *qp, const struct packet *packet, uint32_t psn)
{
    struct wqe *wqe = oldest_wqe(qp);
    struct accessor *accessor = wqe->state == WQE_FAILED ? NULL : wire_access_begin(qp);
    if (!accessor)
        return;
    struct request request;
    request_init(&request, qp, &wqe->wr);
    uint32_t mtu = mtu_bytes(qp->settings.mtu), offset = (psn - wqe->psn) * mtu;
    bool is_atomic = packet->operation == OP_ATOMIC_ACKNOWLEDGE;
    uint32_t bytes = is_atomic ? sizeof(packet->original) : packet->payload_bytes;
    if (request.operation->required_access !=
            (is_atomic ? IBV_ACCESS_REMOTE_ATOMIC : IBV_ACCESS_REMOTE_READ) ||
        bytes != min_u64(request.length - offset, mtu))
        request_verdict(&request, FAILED, IBV_WC_BAD_RESP_ERR,
                        "a response of %u bytes does not fit it; do both ends have one path_mtu?",
                        bytes);
    else
        store_response(&request, offset, is_atomic ? &packet->original : packet->payload, bytes);
    wire_access_end(accessor);
    if (request.status == IBV_WC_SUCCESS) {
        advance(qp, wqe, psn + 1);
    } else {
        fail(&request, wqe);
        go_back(qp);
    }
}

void wire_requester_receive(struct qp *qp, const struct packet *packet)
{
    struct wire_requester *self = &qp->wire->requester;
    uint32_t ahead = (packet->psn - self->oldest_psn) & MASK_24, psn = self->oldest_psn + ahead;
    if (ahead >= self->new_psn - self->oldest_psn)
        return; /* It is a duplicate, or answers nothing that was sent. */
    if (packet->operation != OP_ACKNOWLEDGE) {
        if (is_in_sequence(qp, psn))
            receive_response(qp, packet, psn);
    } else if (packet->syndrome & SYNDROME_KIND_MASK) {
        receive_nak(qp, packet->syndrome, psn);
    } else {
        is_in_sequence(qp, psn + 1);
    }
}
