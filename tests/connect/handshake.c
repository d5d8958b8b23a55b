/*
 * Two ranks on an unreliable network, driven by the library's own handshake table and
 * tie-break. Every order of delivery is explored, with every placing of up to FAULTS losses,
 * duplications, early retries and timeouts.
 */
#include "connect/handshake.h"
#include "base/map.h"
#include "base/util.h"
#include "harness/harness.h"

enum {
    FAULTS = 3,
    RAILS = 8,
    TRIES = 2,
    IN_FLIGHT = 24,
    NONE = 0xff,
    SETTLING_ROUNDS = 64
};

/* A rail's index is its name at both ends: even if rank 0 dialled it, odd if rank 1 did. */
struct end {
    uint8_t states[RAILS], attempts[RAILS];
    uint8_t session, attempt, is_dialling, was_connected, has_failed;
    uint8_t will_dial, wants, dialled, pending, main;
};

struct packet {
    uint8_t to, rail, input, attempt, is_busy;
};

struct model {
    struct end ends[2];
    struct packet packets[IN_FLIGHT];
    uint8_t packet_count, faults_left, had_timeout;
};

struct step {
    struct model *model;
    unsigned rank, rail;
    struct packet packet;
    bool is_busy;
};

static struct vbi_map seen;
static unsigned long connections, failures;

static enum vbi_input transmit(struct step *step, enum vbi_input input)
{
    struct model *model = step->model;
    CHECK(model->packet_count < IN_FLIGHT);
    model->packets[model->packet_count++] =
        (struct packet){!step->rank, step->rail, input,
                        model->ends[step->rank].attempts[step->rail], step->is_busy};
    return VBI_IN_NOTHING;
}

static vbi_actor act;

static void feed(struct step step, enum vbi_input input)
{
    uint8_t *stored = &step.model->ends[step.rank].states[step.rail];
    enum vbi_state state = *stored;
    vbi_handshake_advance(&state, input, act, &step);
    *stored = state;
}

static void abandon(struct model *model, unsigned rank, uint8_t *slot)
{
    unsigned rail = *slot;
    *slot = NONE;
    if (rail != NONE)
        feed((struct step){model, rank, rail, .is_busy = true}, VBI_IN_FAILURE);
}

static void dial(struct model *model, unsigned rank)
{
    struct end *end = &model->ends[rank];
    if (end->pending != NONE || end->main != NONE || end->has_failed)
        return;
    if (end->dialled == TRIES) {
        end->has_failed = true;
        return;
    }
    if (!end->is_dialling)
        end->session = rank + 1;
    end->is_dialling = true;
    unsigned rail = end->pending = 2 * end->dialled + rank;
    end->attempts[rail] = end->attempt = ++end->dialled;
    end->states[rail] = VBI_DIALING;
    feed((struct step){.model = model, .rank = rank, .rail = rail}, VBI_IN_CHANNEL_UP);
}

static enum vbi_input admit(struct step *step)
{
    struct end *end = &step->model->ends[step->rank];
    struct vbi_claim ours = {
        end->session, end->attempt, step->rank, end->is_dialling, end->was_connected, 0, 0};
    struct vbi_claim theirs = {
        2 - step->rank, step->packet.attempt, !step->rank, true, false, 0, 0};
    step->is_busy = !end->has_failed;
    if (end->has_failed || vbi_judge_request(&ours, &theirs) != VBI_TAKE)
        return VBI_IN_FAILURE;
    abandon(step->model, step->rank, &end->pending);
    end->session = theirs.session;
    end->attempt = theirs.attempt;
    end->is_dialling = end->will_dial = false;
    end->pending = step->rail;
    return VBI_IN_ACCEPT;
}

static enum vbi_input hand_over(struct step *step, enum vbi_input answer)
{
    struct end *end = &step->model->ends[step->rank];
    CHECK_EQ(end->pending, step->rail);
    abandon(step->model, step->rank, &end->main);
    end->main = step->rail;
    end->pending = NONE;
    end->was_connected = true;
    return transmit(step, answer);
}

static enum vbi_input give_up(struct step *step)
{
    struct end *end = &step->model->ends[step->rank];
    if (step->packet.input != VBI_IN_REJECT)
        transmit(step, VBI_IN_REJECT);
    if (end->main == step->rail)
        end->main = NONE;
    else if (end->pending == step->rail)
        end->pending = NONE;
    else
        return VBI_IN_NOTHING;
    end->will_dial = end->is_dialling || (end->wants && !end->was_connected);
    /* An end that was rejected as busy dials again, but only after the other end has. */
    end->will_dial += end->will_dial && step->packet.is_busy;
    return VBI_IN_NOTHING;
}

static enum vbi_input act(void *self, enum vbi_action action, enum vbi_state before)
{
    static const enum vbi_input sent[VBI_ACTIONS] = {
        [VBI_SEND_REQUEST] = VBI_IN_REQUEST,   [VBI_SEND_PROBE] = VBI_IN_PROBE,
        [VBI_SEND_CONFIRM] = VBI_IN_CONFIRM,   [VBI_SEND_PENDING] = VBI_IN_PENDING,
        [VBI_CONNECT_ACCEPTOR] = VBI_IN_REPLY, [VBI_SEND_REPLY] = VBI_IN_REPLY,
        [VBI_SEND_PROOF] = VBI_IN_PROOF};
    (void)before;
    switch (action) {
    case VBI_CONNECT_DIALLER:
        return VBI_IN_JOINED;
    case VBI_FINISH_DIALLER:
        return hand_over(self, VBI_IN_CONFIRM);
    case VBI_FINISH_ACCEPTOR:
        return hand_over(self, VBI_IN_PROOF);
    case VBI_ADMIT:
        return admit(self);
    case VBI_NOTE_TIMEOUT:
    case VBI_NOTE_REJECTION:
        return VBI_IN_FAILURE;
    case VBI_GIVE_UP:
        return give_up(self);
    default:
        return sent[action] ? transmit(self, sent[action]) : VBI_IN_NOTHING;
    }
}

static struct packet remove_packet(struct model *model, unsigned i)
{
    struct packet packet = model->packets[i];
    model->packets[i] = model->packets[--model->packet_count];
    model->packets[model->packet_count] = (struct packet){0};
    return packet;
}

/* A closed rail is forgotten, so a late request for it looks like a new one. */
static void deliver(struct model *model, struct packet packet)
{
    uint8_t *state = &model->ends[packet.to].states[packet.rail];
    if (*state == VBI_CLOSED && packet.input == VBI_IN_REQUEST)
        *state = VBI_AWAITING;
    feed((struct step){model, packet.to, packet.rail, packet, false}, packet.input);
}

static void start_dialling(struct model *model, unsigned rank)
{
    struct end *end = &model->ends[rank];
    end->will_dial = false;
    end->wants = true;
    if (end->is_dialling || !end->was_connected)
        dial(model, rank);
}

static void tick(struct model *model, unsigned rank, enum vbi_input input)
{
    const struct end *end = &model->ends[rank];
    unsigned rail = end->pending != NONE ? end->pending : end->main;
    if (rail != NONE)
        feed((struct step){.model = model, .rank = rank, .rail = rail}, input);
}

/* From here on no packet is lost: retries first, then deadlines, then keep-alives. */
static void settle(struct model *model)
{
    for (int round = 0; round < SETTLING_ROUNDS; round++) {
        while (model->packet_count)
            deliver(model, remove_packet(model, 0));
        for (unsigned rank = 0; rank < 2; rank++) {
            struct end *end = &model->ends[rank];
            bool is_alone = end->main != NONE && model->ends[!rank].states[end->main] == VBI_CLOSED;
            if (round % 4 < 3)
                tick(model, rank, round % 4 < 2 ? VBI_IN_RETRY : VBI_IN_DEADLINE);
            else if (is_alone)
                feed((struct step){.model = model, .rank = rank, .rail = end->main},
                     VBI_IN_FAILURE);
            else if (end->will_dial)
                start_dialling(model, rank);
            while (model->packet_count)
                deliver(model, remove_packet(model, 0));
        }
    }
}

static void check_outcome(struct model model)
{
    settle(&model);
    const struct end *ends = model.ends;
    for (unsigned rank = 0; rank < 2; rank++)
        for (unsigned rail = 0; rail < RAILS; rail++)
            CHECK_EQ(ends[rank].states[rail], rail == ends[rank].main ? VBI_READY : VBI_CLOSED);
    CHECK_EQ(ends[0].main, ends[1].main);
    if (ends[0].main != NONE) {
        CHECK_EQ(ends[0].session, ends[1].session);
        /* Without a timeout, not even a second attempt is needed. */
        CHECK(model.had_timeout || ends[0].attempt == 1);
        connections++;
        return;
    }
    /* Only a timeout leaves them unconnected. An acceptor that had a link fails at its deadline. */
    CHECK(model.had_timeout);
    for (unsigned rank = 0; rank < 2; rank++)
        CHECK(!ends[rank].wants || ends[rank].has_failed || ends[rank].was_connected);
    failures++;
}

static int compare_packets(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(struct packet));
}

static void explore(struct model model);

static void explore_faults(const struct model *model)
{
    struct model next;
    for (unsigned i = 0; i < 2u * model->packet_count; i++) {
        next = *model;
        next.faults_left--;
        if (i % 2)
            deliver(&next, next.packets[i / 2]);
        else
            remove_packet(&next, i / 2);
        explore(next);
    }
    for (unsigned i = 0; i < 4; i++) {
        next = *model;
        next.faults_left--;
        next.had_timeout |= i / 2 && next.ends[i % 2].pending != NONE;
        tick(&next, i % 2, i / 2 ? VBI_IN_DEADLINE : VBI_IN_RETRY);
        explore(next);
    }
}

static void explore(struct model model)
{
    qsort(model.packets, model.packet_count, sizeof model.packets[0], compare_packets);
    uint64_t digest = vbi_hash(0, &model, sizeof model) | 1;
    if (vbi_map_get(&seen, digest))
        return;
    CHECK_EQ(vbi_map_put(&seen, digest, &seen), 0);
    if (model.ends[0].was_connected && model.ends[1].was_connected)
        CHECK_EQ(model.ends[0].session, model.ends[1].session);
    if (!model.packet_count)
        check_outcome(model);

    for (unsigned i = 0; i < model.packet_count; i++) {
        struct model next = model;
        deliver(&next, remove_packet(&next, i));
        explore(next);
    }
    for (unsigned rank = 0; rank < 2; rank++) {
        struct model next = model;
        if (next.ends[rank].will_dial == 1) {
            start_dialling(&next, rank);
            explore(next);
        }
    }
    if (model.faults_left)
        explore_faults(&model);
}

static void explore_all(bool first_dials, bool second_dials)
{
    struct model model = {.faults_left = FAULTS};
    for (unsigned rank = 0; rank < 2; rank++) {
        struct end *end = &model.ends[rank];
        memset(end->states, VBI_CLOSED, sizeof end->states);
        end->pending = end->main = NONE;
        end->will_dial = rank ? second_dials : first_dials;
    }
    connections = failures = 0;
    explore(model);
    printf("%zu states; %lu end connected, and %lu in a reported failure\n", seen.count,
           connections, failures);
    CHECK(connections && failures);
    vbi_map_free(&seen);
}

TEST(one_dialler_gets_one_connection_or_a_failure)
{
    explore_all(true, false);
    explore_all(false, true);
}

TEST(two_diallers_get_one_connection_or_a_failure)
{
    explore_all(true, true);
}

TEST(each_sibling_of_an_attempt_is_taken_once_and_none_after_one_has_won)
{
    struct vbi_claim ours = {.session = 1, .attempt = 2, .awaited_siblings = ~(uint64_t)1};
    struct vbi_claim theirs = {.session = 1, .attempt = 2, .sibling = 63};
    CHECK_EQ(vbi_judge_request(&ours, &theirs), VBI_TAKE_TOO);
    theirs.sibling = 0;
    CHECK_EQ(vbi_judge_request(&ours, &theirs), VBI_OUTDATED);
    theirs.sibling = 1;
    ours.awaited_siblings = 0;
    CHECK_EQ(vbi_judge_request(&ours, &theirs), VBI_OUTDATED);
    theirs.attempt = 3;
    CHECK_EQ(vbi_judge_request(&ours, &theirs), VBI_TAKE);
}
