#include "simulator.h"

#include "connect/transports.h"

static int host_of(const struct layout *layout, int rank)
{
    if (layout->order == UNEVEN)
        return rank < layout->hosts ? rank : rank * rank / 3 % (layout->hosts / 2 + 1);
    return layout->order == BLOCKS ? (int)((int64_t)rank * layout->hosts / layout->ranks)
                                   : rank % layout->hosts;
}

struct vbi_placement *place(const struct layout *layout)
{
    struct vbi_site *sites = calloc(layout->ranks, sizeof *sites);
    int *counts = calloc(layout->hosts + 1, sizeof *counts);
    for (int rank = 0; rank < layout->ranks; rank++) {
        int host = host_of(layout, rank);
        sites[rank] = (struct vbi_site){.host_id = host + 1,
                                        .pools[VBI_POOL_ONLINE].cpus = layout->cpus,
                                        .ports_id = counts[host]++ % VBI_MAX(layout->cards, 1),
                                        .ports = VBI_MAX(layout->rails, 1),
                                        .rails = VBI_MAX(layout->rails, 1),
                                        .transports = VBI_HAS_ALL};
    }
    struct vbi_placement *placement;
    CHECK_EQ(vbi_placement_create(sites, layout->ranks, &placement), 0);
    free(counts);
    free(sites);
    return placement;
}

void open_rank(struct rank *rank, struct vbi_placement *placement, int number)
{
    static struct vbi_run unused;
    rank->group = (vb_group){.placement = placement};
    rank->coll = (struct vbi_coll){&rank->group, number, placement->size, .run = &unused,
                                   .schedule = &rank->schedule};
}

void close_rank(struct rank *rank)
{
    vbi_scratch_free(&rank->coll);
    vbi_schedule_free(&rank->schedule);
    free(rank->sends.at);
    free(rank->receives.at);
    free(rank->out);
    free(rank->in);
}

struct job open_job(const struct layout *layout, size_t out_len, size_t in_len)
{
    struct job job = {place(layout), calloc(layout->ranks, sizeof *job.ranks), layout->ranks,
                      .sent = calloc(layout->ranks, sizeof(size_t)),
                      .received = calloc(layout->ranks, sizeof(size_t))};
    for (int i = 0; i < job.size; i++) {
        open_rank(&job.ranks[i], job.placement, i);
        job.ranks[i].out = calloc(out_len + 1, 1);
        job.ranks[i].in = calloc(in_len + 1, 1);
    }
    return job;
}

void close_job(struct job *job)
{
    for (int i = 0; i < job->size; i++)
        close_rank(&job->ranks[i]);
    free(job->ranks);
    free(job->placement);
    free(job->sent);
    free(job->received);
}

/* Start a transfer, and match it with the oldest of its partner's that has no match. */
static void start(struct transfers *own, struct transfers *theirs, int rank,
                  const struct vbi_step *step)
{
    struct transfer *transfer = &own->at[own->started++];
    *transfer = (struct transfer){.step = step};
    for (unsigned i = theirs->retired; i < theirs->started && !transfer->match; i++) {
        struct transfer *other = &theirs->at[i];
        if (other->match || other->step->rank != rank)
            continue;
        CHECK_EQ(other->step->len, step->len);
        transfer->match = other;
        other->match = transfer;
    }
}

static void *buffer_of(const struct vbi_step *receive)
{
    return receive->kind == VBI_STEP_RECV ? receive->to : (void *)receive->from;
}

static void move_bytes(struct job *job, struct transfer *send, struct transfer *receive)
{
    memcpy(buffer_of(receive->step), send->step->from, send->step->len);
    send->is_done = receive->is_done = true;
    int from = job->placement->at[receive->step->rank].host;
    int to = job->placement->at[send->step->rank].host;
    job->sent[from] += from != to ? send->step->len : 0;
    job->received[to] += from != to ? send->step->len : 0;
}

static bool retire(struct job *job, struct transfers *transfers, size_t open)
{
    for (; transfers->started - transfers->retired > open; transfers->retired++) {
        struct transfer *oldest = &transfers->at[transfers->retired];
        if (!oldest->match)
            return false;
        if (!oldest->is_done && oldest->step->kind == VBI_STEP_SEND)
            move_bytes(job, oldest, oldest->match);
        else if (!oldest->is_done)
            move_bytes(job, oldest->match, oldest);
    }
    return true;
}

/* The sends that may stay open while an operand is combined into @out. */
static size_t sends_after_last_from(const struct transfers *sends, const uint8_t *out, size_t len)
{
    unsigned at = sends->started;
    for (; at != sends->retired; at--) {
        const struct vbi_step *send = sends->at[at - 1].step;
        uintptr_t ahead = (uintptr_t)send->from - (uintptr_t)out;
        if (ahead < len || -ahead < send->len)
            break;
    }
    return sends->started - at;
}

static bool retire_receives(struct job *job, struct rank *rank, size_t open)
{
    struct transfers *receives = &rank->receives;
    while (receives->started - receives->retired > open) {
        const struct vbi_step *step = receives->at[receives->retired].step;
        bool combines = step->kind == VBI_STEP_RECV_OPERAND;
        if ((combines && !retire(job, &rank->sends,
                                 sends_after_last_from(&rank->sends, step->to, step->len))) ||
            !retire(job, receives, receives->started - receives->retired - 1))
            return false;
        if (combines)
            step->combine(step->to, step->other, step->from, step->len);
    }
    return true;
}

/* False if it has to wait. */
static bool carry_out(struct job *job, int number, const struct vbi_step *step)
{
    struct rank *rank = &job->ranks[number];
    switch (step->kind) {
    case VBI_STEP_SEND:
        CHECK(step->rank != number);
        if (!retire(job, &rank->sends, VBI_TRANSFERS_MAX - 1))
            return false;
        start(&rank->sends, &job->ranks[step->rank].receives, number, step);
        return true;
    case VBI_STEP_RECV:
    case VBI_STEP_RECV_OPERAND:
        if (!retire_receives(job, rank, VBI_TRANSFERS_MAX - 1))
            return false;
        start(&rank->receives, &job->ranks[step->rank].sends, number, step);
        return true;
    case VBI_STEP_AWAIT_SENDS:
        return job->is_eager || retire(job, &rank->sends, step->len);
    case VBI_STEP_AWAIT_RECEIVES:
    case VBI_STEP_LIMIT_RECEIVES:
        return retire_receives(job, rank, step->len);
    case VBI_STEP_COMBINE:
        step->combine(step->to, step->from, step->other, step->len);
        return true;
    default:
        CHECK_EQ(step->kind, VBI_STEP_COPY);
        memcpy(step->to, step->from, step->len);
        return true;
    }
}

void end_recording(struct job *job)
{
    for (struct rank *rank = job->ranks; rank < job->ranks + job->size; rank++) {
        CHECK(vbi_coll_await_all(&rank->coll));
        rank->sends.at = calloc(rank->schedule.count, sizeof(struct transfer));
        rank->receives.at = calloc(rank->schedule.count, sizeof(struct transfer));
    }
}

int run(struct job *job, int absent)
{
    for (bool has_moved = true; has_moved;) {
        has_moved = false;
        for (int i = 0; i < job->size; i++) {
            struct vbi_schedule *schedule = &job->ranks[i].schedule;
            for (; i != absent && vbi_schedule_has_steps(schedule) &&
                   carry_out(job, i, &schedule->steps[schedule->next]);
                 schedule->next++)
                has_moved = true;
        }
    }
    int finished = 0;
    for (int i = 0; i < job->size; i++)
        finished += !vbi_schedule_has_steps(&job->ranks[i].schedule);
    return finished;
}

void finish(struct job *job)
{
    end_recording(job);
    CHECK_EQ(run(job, -1), job->size);
}

int count_partners(const struct rank *rank)
{
    bool *is_partner = calloc(rank->coll.size, sizeof *is_partner);
    int count = 0;
    for (size_t i = 0; i < rank->schedule.count; i++) {
        const struct vbi_step *step = &rank->schedule.steps[i];
        if (step->kind == VBI_STEP_SEND || step->kind == VBI_STEP_RECV) {
            count += !is_partner[step->rank];
            is_partner[step->rank] = true;
        }
    }
    free(is_partner);
    return count;
}
