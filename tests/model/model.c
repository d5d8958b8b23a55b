#include "model.h"

#include "bytes.h"
#include "report.h"

#include <inttypes.h>
#include <string.h>
#include <verbena.h>

#define BROKEN(rule, side, ...) report(rule, subject("conn %d,", (side)->id / 2), __VA_ARGS__)

struct model *model;

struct side *model_other(const struct side *side)
{
    return &model->sides[side->id ^ 1];
}

static void raise_to(atomic_uint *value, unsigned least)
{
    for (unsigned now = *value; now < least && !atomic_compare_exchange_weak(value, &now, least);)
        continue;
}

static bool is_disturbed(const struct side *side)
{
    return model->is_harsh || side->disruptions || model_other(side)->disruptions;
}

/*
 * Short faults are no reason for a connection to fail, once it is made. A connect also has a
 * deadline, which may pass while the listener's rank is blocked on another endpoint.
 */
static bool may_fail(const struct side *side)
{
    const struct side *other = model_other(side);
    bool is_made = side->is_connected && other->is_connected;
    return is_disturbed(side) || side->is_closing || other->is_closing ||
           model->ranks[side->peer].is_closing ||
           (!is_made && (model->faults || now_ms() - side->dialled_at_ms > TIMEOUT_MS / 2));
}

/* Puts and gets: a read gives a version between the last that arrived and the last begun. */

unsigned model_cell_claim(int rank, unsigned cell)
{
    struct cell *state = &model->ranks[rank].cells[cell];
    unsigned arrived = state->arrived;
    return atomic_compare_exchange_strong(&state->begun, &arrived, arrived + 1) ? arrived + 1 : 0;
}

/*
 * On the strict card, over TCP, and where a read acknowledges a put, a fault can come between
 * arrival and acknowledgement. The put is then repeated though it was visible.
 */
static bool is_acknowledged_later(size_t len)
{
    return model->is_strict || model->has_tcp || model->is_iwarp ||
           (model->has_two_cards && len > STRIPE_BYTES);
}

void model_cell_read(int rank, unsigned cell, unsigned floor, const uint8_t *data, size_t len)
{
    struct cell *state = &model->ranks[rank].cells[cell];
    unsigned span = state->begun - floor;
    uint8_t first = data[0] - cell_byte(rank, cell, floor, 0);
    bool is_whole = span <= UINT8_MAX;
    for (size_t at = 0; at < len; at++) {
        uint8_t ahead = data[at] - cell_byte(rank, cell, floor, at);
        is_whole &= ahead == first;
        if (ahead <= span)
            continue;
        unsigned found = floor - (uint8_t)-ahead;
        bool is_old =
            found < floor && at + 1 < len && data[at + 1] == cell_byte(rank, cell, found, at + 1);
        const char *name = subject("cell %d.%u,", rank, cell);
        if (is_old)
            report(found < state->seen ? RULE_REPLAY : state->promise, name,
                   "byte %zu of %zu is of version %u, after version %u had arrived", at, len, found,
                   floor);
        else
            report(RULE_PUT, name, "byte %zu of %zu is %#x, of no version from %u to %u", at, len,
                   data[at], floor, floor + span);
        return;
    }
    bool is_final = !first || floor + first == state->owners || !is_acknowledged_later(len);
    if (is_whole && is_final) {
        raise_to(&state->arrived, floor + first);
        raise_to(&state->seen, floor + first);
    }
}

static void puts_have_arrived(const struct side *side, unsigned count, enum rule promise)
{
    for (unsigned i = 0; i < count; i++) {
        unsigned cell = side->puts[i].cell, version = side->puts[i].version;
        struct cell *state = &model->ranks[side->peer].cells[cell];
        if (state->arrived >= version)
            continue;
        note("conn %d, cell %d.%u, version %u must have arrived", side->id / 2, side->peer, cell,
             version);
        state->promise = promise;
        raise_to(&state->arrived, version);
    }
}

/* The first put of @side from number @from that notifies, or else @end. */
static unsigned next_notifying(const struct side *side, unsigned from, unsigned end)
{
    while (from < end && !side->puts[from].notifies)
        from++;
    return from;
}

void model_notified(struct side *side, uint64_t put)
{
    const struct side *sender = model_other(side);
    unsigned begun = sender->puts_begun;
    if (put >= begun || put != next_notifying(sender, side->notified, begun)) {
        BROKEN(RULE_MESSAGE, side, "the notification of put %" PRIu64 " is not the next", put);
        return;
    }
    side->notified = put + 1;
    puts_have_arrived(sender, put + 1, RULE_PUT);
}

/* Messages: the nth receive gets the nth send. */

static void check_message(struct side *side, unsigned number, const uint8_t *data, size_t len,
                          bool is_quiet)
{
    const struct side *sender = model_other(side);
    if (side->has_lost_count)
        return;
    if (number >= sender->messages_begun) {
        BROKEN(is_quiet ? RULE_QUIET : RULE_MESSAGE, side,
               "the receive of message %u has ended, but that was never sent", number);
        return;
    }
    size_t sent = sender->messages[number].len, at = data ? 0 : sent;
    if (!is_quiet && len != sent) {
        BROKEN(RULE_MESSAGE, side, "message %u has %zu bytes, not %zu", number, len, sent);
        return;
    }
    while (at < sent && data[at] == message_byte(sender, number, at))
        at++;
    if (at < sent) {
        BROKEN(is_quiet ? RULE_QUIET : RULE_MESSAGE, side,
               "byte %zu of %zu in message %u is wrong: %#x", at, sent, number, data[at]);
        return;
    }
    side->received++;
    /* A quiet receive that had no data to check does not show that its message came. */
    if (!is_quiet || (data && sent))
        puts_have_arrived(sender, sender->messages[number].puts_before, RULE_PUT);
}

void model_message(struct side *side, const void *data, size_t len)
{
    check_message(side, side->claimed++, data, len, false);
}

void model_ended(struct side *side, int status)
{
    side->saw_close = status == VB_ECLOSED;
    if (!may_fail(side))
        BROKEN(RULE_FAILURE, side, "the endpoint ended with %d, for no reason", status);
}

bool model_must_be_open(const struct op *op)
{
    return op->kind == RECV && !op->side->has_lost_count &&
           op->number >= model_other(op->side)->messages_begun && !may_fail(op->side);
}

/* Atomics: each finds a count of those that happened, and no two that add find the same. */

static bool is_atomic(const struct op *op)
{
    return op->kind == FETCH_ADD || op->kind == COMPARE_SWAP;
}

static struct word *word_of(const struct op *op)
{
    return &model->ranks[op->side->peer].words[op->target];
}

static void check_atomic(const struct op *op, const void *data)
{
    struct word *word = word_of(op);
    const char *name = subject("word %d.%u,", op->side->peer, op->target);
    int card = 0;
    if (op->side->card &&
        !atomic_compare_exchange_strong(&model->ranks[op->side->peer].atomic_card, &card,
                                        op->side->card) &&
        card != op->side->card)
        report(RULE_CARD, name, "op %u went through card %d of the owner, and others through %d",
               op->serial, op->side->card, card);
    if (!data) {
        word->done += op->kind == FETCH_ADD;
        return;
    }
    uint64_t old;
    memcpy(&old, data, sizeof old);
    unsigned begun = word->begun;
    if (old < op->floor || old >= begun)
        report(RULE_ATOMIC, name, "op %u found %" PRIu64 ", but from %u to %u others have happened",
               op->serial, old, op->floor, begun - 1);
    else if (op->kind == COMPARE_SWAP && old != op->floor)
        word->begun--;
    else if (atomic_exchange(&word->was_fetched[old], true))
        report(RULE_ATOMIC, name, "op %u changed it from %" PRIu64 ", as did another", op->serial,
               old);
    else
        word->done++;
}

/* Flushes and closes: 0 means that nothing earlier was lost, or failed without being reported. */

static void note_earliest(unsigned *serial, const struct op *op)
{
    if (!*serial || op->serial < *serial)
        *serial = op->serial;
}

static void check_flush(const struct op *op, int status)
{
    struct side *side = op->side;
    if (status) {
        side->failed_flushes++;
        side->unexplained_flushes += !side->first_failed && !may_fail(side);
        return;
    }
    if (side->first_failed && side->first_failed < op->serial) {
        BROKEN(RULE_FLUSH, side, "the flush (op %u) gave 0, but op %u did not arrive", op->serial,
               side->first_failed);
        return;
    }
    side->flushed = op->serial;
    side->confirmed = op->messages_before;
    puts_have_arrived(side, op->puts_before, RULE_FLUSH);
}

static void owe_failed_flush(const struct op *op, int status)
{
    struct side *side = op->side;
    bool writes = op->kind == SEND || op->kind == PUT;
    if (op->kind == RECV && !(op->flags & VB_QUIET))
        return;
    if (op->serial < side->flushed)
        BROKEN(RULE_FLUSH, side, "the flush (op %u) gave 0, but op %u failed with %d",
               side->flushed, op->serial, status);
    if (writes)
        note_earliest(&side->first_failed, op);
}

void model_closed(struct side *side)
{
    const char *call = side->closed_with_context ? "vb_close()" : "vb_ep_close()";
    if (side->close_status)
        return;
    if (side->lost) {
        BROKEN(RULE_CLOSE, side, "%s gave 0, but op %u did not arrive", call, side->lost);
        return;
    }
    side->confirmed = side->messages_accepted;
    puts_have_arrived(side, side->puts_accepted, RULE_CLOSE);
}

static bool may_report_loss(const struct side *side)
{
    const struct side *other = model_other(side);
    unsigned puts = side->puts_accepted;
    bool may = model->faults || is_disturbed(side) || !side->is_connected || !other->is_connected ||
               side->lost || side->failures || side->open ||
               other->received < side->messages_accepted ||
               next_notifying(side, other->notified, puts) < puts;
    for (unsigned i = 0; i < puts; i++)
        may |= model->ranks[side->peer].cells[side->puts[i].cell].arrived < side->puts[i].version;
    return may;
}

void model_check_closes(void)
{
    bool may_close_badly[RANKS_MAX] = {0};
    for (const struct side *side = model->sides; side < model->sides + model->side_count; side++) {
        const struct side *other = model_other(side);
        unsigned had = other->claimed - other->missed;
        if (other->saw_close && !other->has_lost_count && had < side->confirmed)
            BROKEN(RULE_CLOSE, side, "rank %d was told that %u messages arrived, but %u did",
                   side->rank, side->confirmed, had);
        if (side->unexplained_flushes && !side->failures && !side->open && !model->is_harsh)
            BROKEN(RULE_FAILURE, side, "%u flushes of rank %d failed, but no operation did",
                   side->unexplained_flushes, side->rank);
        if (side->close_status || side->disruptions)
            may_close_badly[side->rank] |= may_report_loss(side);
        if (side->close_status && !side->closed_with_context && !may_report_loss(side))
            BROKEN(RULE_LOSS, side, "vb_ep_close() of rank %d gave %d, but all had arrived",
                   side->rank, side->close_status);
    }
    for (int rank = 0; rank < model->size; rank++)
        if (model->ranks[rank].close_status && !may_close_badly[rank] && !model->is_harsh)
            report(RULE_LOSS, subject("rank %d:", rank), "vb_close() gave %d, but all had arrived",
                   model->ranks[rank].close_status);
}

/* An operation's life. */

bool model_begin(struct op *op)
{
    struct side *side = op->side;
    op->messages_before = side->messages_accepted;
    op->puts_before = side->puts_accepted;
    op->failed_flushes_before = side->failed_flushes;
    op->is_to_dead_peer = model->ranks[side->peer].is_dead;
    if (op->kind == RECV)
        op->number = side->claimed;
    if (op->refusal) {
        /* It must change nothing. */
    } else if (op->kind == SEND) {
        if ((op->number = op->messages_before) == LOG_MAX)
            return false;
        side->messages[op->number].len = op->len;
        side->messages[op->number].puts_before = op->puts_before;
        side->messages_begun++;
    } else if (op->kind == RECV) {
        if (op->number == LOG_MAX)
            return false;
        side->claimed++;
    } else if (op->kind == PUT) {
        if (op->puts_before == LOG_MAX || !(op->number = model_cell_claim(side->peer, op->target)))
            return false;
        side->puts[op->puts_before].cell = op->target;
        side->puts[op->puts_before].version = op->number;
        side->puts[op->puts_before].notifies = op->flags & VB_NOTIFY;
        side->puts_begun++;
    } else if (op->kind == GET) {
        op->floor = model->ranks[side->peer].cells[op->target].arrived;
        for (unsigned i = 0; i < op->puts_before; i++)
            if (side->puts[i].cell == op->target && side->puts[i].version > op->floor)
                op->floor = side->puts[i].version;
    } else if (is_atomic(op)) {
        op->floor = word_of(op)->done;
        word_of(op)->begun++;
    }
    return true;
}

/* Record that @op is known to have had no effect. */
static void undo(const struct op *op)
{
    if (op->refusal)
        return;
    op->side->messages_begun -= op->kind == SEND;
    op->side->claimed -= op->kind == RECV;
    op->side->puts_begun -= op->kind == PUT;
    if (op->kind == PUT)
        model->ranks[op->side->peer].cells[op->target].begun--;
    if (is_atomic(op))
        word_of(op)->begun--;
}

static bool is_refused_atomic(const struct op *op, int status)
{
    return is_atomic(op) && (status == VB_EUNREACH || (status == VB_ENOTSUP && model->is_iwarp));
}

static void check_failure(const struct op *op, int status)
{
    bool is_in_doubt = is_atomic(op) && status == VB_EINDOUBT;
    if (status != op->refusal && !is_in_doubt && !is_refused_atomic(op, status) &&
        !may_fail(op->side))
        BROKEN(RULE_FAILURE, op->side, "op %u failed with %d, for no reason", op->serial, status);
}

static bool was_stopped(const struct op *op, int status)
{
    return op->is_timed && status == VB_ETIMEDOUT && strstr(vb_error(), "endpoint still works");
}

bool model_did_nothing(const struct op *op, int status)
{
    return was_stopped(op, status) && !strstr(vb_error(), "may be written");
}

void model_return(const struct op *op, int status)
{
    struct side *side = op->side;
    bool is_async = op->flags & VB_ASYNC;
    if (status == 0) {
        side->messages_accepted += op->kind == SEND && !op->refusal;
        side->puts_accepted += op->kind == PUT && !op->refusal;
        side->open += op->kind != FLUSH;
        side->has_open_flush |= op->kind == FLUSH;
        if ((op->kind == SEND || op->kind == PUT) && (op->refusal || op->is_to_dead_peer)) {
            note_earliest(&side->lost, op);
            note_earliest(&side->first_failed, op);
        }
    } else if ((status == VB_EAGAIN && is_async) || model_did_nothing(op, status)) {
        undo(op);
        return;
    } else if (op->kind == FLUSH) {
        check_flush(op, status);
    } else {
        check_failure(op, status);
        /* A blocking call that fails with its endpoint may have had its effect. */
        if (is_async || is_refused_atomic(op, status) || (op->kind == RECV && op->is_timed))
            undo(op);
        else
            side->missed += op->kind == RECV && !op->refusal;
        side->failures += !is_async && status != op->refusal && !is_refused_atomic(op, status);
    }
    if (op->is_timed && status == VB_ETIMEDOUT && op->kind != RECV && !was_stopped(op, status))
        note_earliest(&side->first_failed, op);
}

void model_finish(const struct op *op, int status, const void *data, size_t len)
{
    struct side *side = op->side;
    if (op->kind == FLUSH) {
        side->has_open_flush = false;
        check_flush(op, status);
        return;
    }
    side->open--;
    if (status) {
        check_failure(op, status);
        owe_failed_flush(op, status);
        side->failures++;
        side->missed += op->kind == RECV && !op->refusal;
        if (is_refused_atomic(op, status))
            undo(op);
    } else if (op->refusal) {
        BROKEN(RULE_OUTCOME, side, "op %u succeeded, but must give %d", op->serial, op->refusal);
    } else if (op->kind == RECV) {
        check_message(side, op->number, data, len, op->flags & VB_QUIET);
    } else if (op->kind == GET) {
        puts_have_arrived(side, op->puts_before, RULE_PUT);
        if (data)
            model_cell_read(side->peer, op->target, op->floor, data, op->len);
    } else if (is_atomic(op)) {
        puts_have_arrived(side, op->puts_before, RULE_PUT);
        check_atomic(op, data);
    }
}
