/* Sends, receives, puts, gets, atomics and flushes, in every form that a call can take. */
#include "rank.h"

#include <stdio.h>
#include <string.h>

enum {
    OPEN_PER_ENDPOINT = 12,
    OPEN_MAX = 128, /* which leaves buffers for the operations that peers wait for */
};

struct transfer {
    struct op op;
    struct endpoint *endpoint;
    struct buffer *buffer;
    bool is_open;
    bool is_over; /* quiet and flushed, but the event of a failure may be queued */
};

/* By serial. None is used twice, so a second event for one is noticed. */
static struct transfer transfers[OPS_MAX];
static unsigned next_serial = 1, oldest_open = 1, open_count;

static const char *const names[] = {"send",      "recv",         "put",  "get",
                                    "fetch-add", "compare-swap", "flush"};

static size_t pick_len(size_t most)
{
    static const size_t limits[] = {1, 64, 64, 300, 300, 5000, 40000, BYTES_MAX};
    size_t limit = limits[pick(COUNT(limits))];
    return pick(limit < most ? limit : most);
}

/* False if this kind has no wrong argument here. */
static bool make_wrong(struct op *op, const struct endpoint *endpoint)
{
    const struct side *sender = model_other(op->side);
    unsigned next = op->side->claimed;
    if (op->kind == SEND) {
        op->len = MAX_MESSAGE + 1 + pick(1000);
        op->refusal = VB_ELIMIT;
        return !endpoint->is_groups;
    }
    if (op->kind == RECV) {
        if (next >= sender->messages_accepted || !sender->messages[next].len)
            return false;
        op->len = pick(sender->messages[next].len);
        op->refusal = VB_ERANGE;
        return true;
    }
    op->refusal = one_in(4) ? VB_ERANGE : VB_EACCESS;
    return op->kind != FLUSH;
}

static void choose(struct op *op, const struct endpoint *endpoint, enum variant variant)
{
    bool is_atomic = op->kind == FETCH_ADD || op->kind == COMPARE_SWAP;
    op->target = pick(is_atomic ? WORDS : CELLS);
    if (op->kind == SEND)
        op->len = pick_len(endpoint->is_groups ? BYTES_MAX : MAX_MESSAGE);
    else if (op->kind == RECV)
        op->len = BYTES_MAX;
    else if (op->kind != FLUSH)
        op->len = is_atomic ? sizeof(uint64_t) : cell_len(op->target);

    op->is_timed = variant == TIMED;
    if (variant == OWED || (variant != TIMED && !one_in(3)))
        op->flags |= VB_ASYNC;
    bool may_be_quiet = op->kind == RECV ? self.has_quiet_receives : op->kind != FLUSH;
    if (op->flags && variant != OWED && one_in(3) && may_be_quiet)
        op->flags |= VB_QUIET;
    if (op->flags && op->kind != RECV && op->kind != FLUSH && one_in(4))
        op->flags |= VB_MORE;
    if (op->kind <= GET && one_in(4))
        op->flags |= VB_IOV;
    if (op->kind == PUT && one_in(5))
        op->flags |= VB_NOTIFY;
}

static void describe(const struct op *op, const vb_op *options, char *text, size_t size)
{
    char target[48] = "";
    if (op->refusal)
        snprintf(target, sizeof target, "to be refused with %d", op->refusal);
    else if (op->kind <= RECV)
        snprintf(target, sizeof target, "message %u", op->number);
    else if (op->kind <= GET)
        snprintf(target, sizeof target, "cell %d.%u, version %u", op->side->peer, op->target,
                 op->kind == PUT ? op->number : op->floor);
    else if (op->kind != FLUSH)
        snprintf(target, sizeof target, "word %d.%u, from %u", op->side->peer, op->target,
                 op->floor);
    snprintf(text, size, "conn %d, op %u: %s %s (%zu bytes%s%s%s%s%s%s%s)", op->side->id / 2,
             op->serial, names[op->kind], target, op->len, op->flags & VB_ASYNC ? ", async" : "",
             op->flags & VB_QUIET ? ", quiet" : "", op->flags & VB_MORE ? ", more" : "",
             op->flags & VB_IOV ? ", iov" : "", op->flags & VB_NOTIFY ? ", notify" : "",
             options->mem ? ", mem" : "", op->is_timed ? ", timed" : "");
}

static void fill(const struct op *op, uint8_t *bytes)
{
    for (size_t at = 0; op->kind == SEND && !op->refusal && at < op->len; at++)
        bytes[at] = message_byte(op->side, op->number, at);
    for (size_t at = 0; op->kind == PUT && !op->refusal && at < op->len; at++)
        bytes[at] = cell_byte(op->side->peer, op->target, op->number, at);
}

static int call(const struct transfer *transfer, const vb_op *options, size_t *received)
{
    const struct op *op = &transfer->op;
    vb_ep *ep = transfer->endpoint->ep;
    uint8_t *bytes = transfer->buffer ? transfer->buffer->bytes : NULL;
    size_t cut = pick(op->len + 1);
    struct iovec parts[3] = {{bytes, cut}, {bytes, 0}, {bytes ? bytes + cut : NULL, op->len - cut}};
    void *buf = op->flags & VB_IOV ? (void *)parts : bytes;
    size_t len = op->flags & VB_IOV ? COUNT(parts) : op->len;
    const void *key = run->ranks[op->refusal == VB_EACCESS ? self.rank : op->side->peer].key;
    uint64_t offset = op->refusal == VB_ERANGE ? cell_offset(CELLS)
                      : op->kind <= GET        ? cell_offset(op->target)
                                               : word_offset(op->target);
    switch (op->kind) {
    case SEND:
        return vb_send(ep, buf, len, options);
    case RECV:
        return vb_recv(ep, buf, len, received, options);
    case PUT:
        return vb_put(ep, buf, len, key, offset, options);
    case GET:
        return vb_get(ep, buf, len, key, offset, options);
    case FETCH_ADD:
        return vb_fetch_add(ep, 1, buf, key, offset, options);
    case COMPARE_SWAP:
        return vb_compare_swap(ep, op->floor, op->floor + 1, buf, key, offset, options);
    default:
        return vb_flush(ep, options);
    }
}

static void finish_one(struct transfer *transfer, int status, size_t len)
{
    struct buffer *buffer = transfer->buffer;
    model_finish(&transfer->op, status, buffer && !buffer_is_freed(buffer) ? buffer->bytes : NULL,
                 len);
    if (buffer)
        buffer_give_back(buffer);
    transfer->is_open = false;
    open_count--;
    while (oldest_open < next_serial && !transfers[oldest_open].is_open)
        oldest_open++;
}

/* A flush that gives 0 hands back the buffers of the quiet operations before it. */
static void finish(struct transfer *transfer, int status, size_t len)
{
    const struct op *op = &transfer->op;
    finish_one(transfer, status, len);
    if (op->side->flushed != op->serial)
        return;
    for (struct transfer *quiet = transfers + oldest_open; quiet < transfer; quiet++) {
        if (!quiet->is_open || quiet->op.side != op->side || !(quiet->op.flags & VB_QUIET) ||
            quiet->op.refusal)
            continue;
        /* An earlier flush may have reported its failure. */
        if (quiet->op.failed_flushes_before == op->side->failed_flushes)
            finish_one(quiet, 0, 0);
        else
            quiet->is_over = true;
    }
}

static void returned(const struct transfer *transfer, int rc)
{
    const struct op *op = &transfer->op;
    struct endpoint *endpoint = transfer->endpoint;
    model_return(op, rc);
    /* Only an endpoint that has no error shows that a timeout did it no harm. */
    if (op->is_timed && !vb_ep_error(endpoint->ep))
        op->side->disruptions--;
    else if (op->is_timed && op->kind == RECV && rc)
        op->side->has_lost_count = true;
    /* After a call has failed with its endpoint, only flushes and the close are tried. */
    bool is_harmless = rc == VB_EAGAIN || rc == op->refusal || (op->is_timed && op->kind == RECV) ||
                       model_did_nothing(op, rc);
    endpoint->has_failed |= rc && !is_harmless && op->kind <= GET;
}

static void submit(struct transfer *transfer)
{
    const struct op *op = &transfer->op;
    struct buffer *buffer = transfer->buffer;
    char text[sizeof buffer->user];
    size_t received = 0;
    vb_op options = *VB_OP(.flags = op->flags, .user = transfer, .timeout_ms = op->is_timed,
                           .mem = buffer && !one_in(3) ? buffer->mem : NULL,
                           .value = op->flags & VB_NOTIFY ? op->puts_before : 0);
    describe(op, &options, text, sizeof text);
    if (buffer) {
        memcpy(buffer->user, text, sizeof text);
        buffer->op = op;
        fill(op, buffer->bytes);
    }
    if (op->kind == RECV && !op->refusal && !op->is_timed && !op->side->has_lost_count)
        run->wanted[op->side->id ^ 1] = op->number + 1;
    if (!(op->flags & VB_ASYNC))
        note("%s blocks", text);
    /* Calls without options have a fast path of their own. */
    bool is_bare = !op->flags && !op->is_timed && !options.mem;
    op->side->disruptions += op->is_timed;
    int rc = call(transfer, is_bare ? NULL : &options, &received);
    /* The endpoint goes on, and later messages will say that this put has arrived. */
    if (op->kind == PUT && rc == VB_ETIMEDOUT && strstr(vb_error(), "may be written")) {
        note("%s was stopped part way, and is repeated with no timeout", text);
        options.timeout_ms = 0;
        rc = call(transfer, &options, &received);
    }
    if (rc != VB_EAGAIN) {
        note("%s at %p gave %d %s", text, buffer ? (void *)buffer->bytes : NULL, rc,
             rc ? vb_error() : "");
        next_serial++;
    }
    returned(transfer, rc);
    if (rc) {
        if (buffer)
            buffer_give_back(buffer);
        return;
    }
    transfer->is_open = true;
    open_count++;
    if (!(op->flags & VB_ASYNC))
        finish(transfer, 0, received);
}

/* With two flushes open, it is not stated which of them reports a failure. */
static bool has_room(const struct endpoint *endpoint, enum kind kind, enum variant variant)
{
    const struct side *side = endpoint->side;
    if (kind == FLUSH)
        return !side->has_open_flush;
    if (variant == OWED)
        return kind == RECV || !endpoint->has_failed;
    return !endpoint->has_failed && side->open < OPEN_PER_ENDPOINT && open_count < OPEN_MAX &&
           !(kind == RECV && side->has_lost_count);
}

void transfer_start(struct endpoint *endpoint, enum kind kind, enum variant variant)
{
    NEED(next_serial < OPS_MAX);
    struct transfer *transfer = &transfers[next_serial];
    struct op *op = &transfer->op;
    *transfer =
        (struct transfer){{kind, endpoint->side, .serial = next_serial}, .endpoint = endpoint};
    choose(op, endpoint, variant);
    if (!has_room(endpoint, kind, variant) || (variant == WRONG && !make_wrong(op, endpoint)))
        return;
    bool has_buffer = kind != FLUSH && !(kind == FETCH_ADD && one_in(5));
    if (has_buffer && !(transfer->buffer = buffer_take(op->len)))
        return;
    if (!(op->flags & VB_ASYNC) && !op->is_timed && !begin_blocking(op->side->peer))
        op->flags |= VB_ASYNC;
    if (model_begin(op))
        submit(transfer);
    else if (transfer->buffer)
        buffer_give_back(transfer->buffer);
    end_blocking();
}

void transfer_done(const vb_event *event)
{
    struct transfer *transfer = event->user;
    if (transfer <= transfers || transfer >= transfers + next_serial) {
        report(RULE_OUTCOME, subject("rank %d:", self.rank), "an event names no operation");
        return;
    }
    const struct op *op = &transfer->op;
    const char *about = subject("conn %d,", op->side->id / 2);
    const char *cause = event->status ? vb_ep_error(event->ep) : NULL;
    note("%s op %u: %s ends with %d %s", about, op->serial, names[op->kind], event->status,
         cause ? cause : "");
    if (op->flags & VB_QUIET && !event->status)
        report(RULE_OUTCOME, about, "op %u is quiet, but its success has an event", op->serial);
    if (transfer->is_open)
        finish(transfer, event->status, event->len);
    else if (op->flags & VB_QUIET && op->serial < op->side->flushed)
        report(op->kind == RECV ? RULE_QUIET : RULE_FLUSH, about,
               "op %u failed with %d, but a flush after it gave 0", op->serial, event->status);
    else
        report(RULE_OUTCOME, about, "op %u has a second outcome, %d", op->serial, event->status);
}

void transfers_settle(void)
{
    for (unsigned serial = oldest_open; serial < next_serial; serial++) {
        struct transfer *transfer = &transfers[serial];
        if (!transfer->is_open || !(transfer->is_over || transfer->endpoint->close_is_done))
            continue;
        bool is_quiet = transfer->op.flags & VB_QUIET;
        if (!is_quiet)
            report(RULE_OUTCOME, subject("conn %d,", transfer->op.side->id / 2),
                   "op %u has had no event, and its endpoint is closed", serial);
        finish_one(transfer, is_quiet ? 0 : VB_ECANCELED, 0);
    }
}
