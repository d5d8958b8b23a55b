#include "group/schedule.h"

#include "base/copy.h"
#include "group/failure_trace.h"

enum {
    FIRST_CAPACITY = 8
};

/* @items, with room for one more unless the schedule lacks memory. */
static void *grow(struct vbi_schedule *schedule, void *items, size_t count, size_t *capacity,
                  size_t item_size)
{
    if (count < *capacity || schedule->lacks_memory)
        return items;
    size_t wanted = VBI_MAX(2 * count, FIRST_CAPACITY);
    void *larger = reallocarray(items, wanted, item_size);
    schedule->lacks_memory = !larger;
    if (!larger)
        return items;
    *capacity = wanted;
    return larger;
}

bool vbi_schedule_add(struct vbi_schedule *schedule, const struct vbi_step *step)
{
    schedule->steps =
        grow(schedule, schedule->steps, schedule->count, &schedule->capacity, sizeof *step);
    if (!schedule->lacks_memory)
        schedule->steps[schedule->count++] = *step;
    return !schedule->lacks_memory;
}

void vbi_schedule_add_buffer(struct vbi_schedule *schedule, const void *buf, size_t len)
{
    schedule->buffers = grow(schedule, schedule->buffers, schedule->buffer_count,
                             &schedule->buffer_capacity, sizeof *schedule->buffers);
    if (!schedule->lacks_memory)
        schedule->buffers[schedule->buffer_count++] = (struct iovec){(void *)buf, len};
}

static void expand(struct vbi_coll *coll, const struct vbi_step *step)
{
    struct vbi_schedule *schedule = coll->schedule, before = *schedule;
    schedule->steps = NULL;
    schedule->count = schedule->capacity = schedule->next = 0;
    step->stage(coll, step->to, step->len, step->rank);
    for (size_t i = before.next; i < before.count; i++)
        vbi_schedule_add(schedule, &before.steps[i]);
    free(before.steps);
    if (schedule->lacks_memory) {
        (void)vbi_no_memory();
        vbi_trace_blame(coll->group, VBI_FAULT_GAVE_UP, coll->rank);
    }
}

static const struct vbi_transfer *obstacle_to(struct vbi_run *run, const struct vbi_step *step)
{
    switch (step->kind) {
    case VBI_STEP_SEND:
        return vbi_run_retire(run, &run->sends, VBI_TRANSFERS_MAX - 1);
    case VBI_STEP_RECV:
    case VBI_STEP_RECV_OPERAND:
        return vbi_run_retire(run, &run->receives, VBI_TRANSFERS_MAX - 1);
    case VBI_STEP_AWAIT_SENDS:
        return vbi_run_retire(run, &run->sends, step->len);
    case VBI_STEP_AWAIT_RECEIVES:
        return vbi_run_retire(run, &run->receives, step->len);
    case VBI_STEP_LIMIT_RECEIVES:
        return vbi_run_limit_receives(run, step->len);
    default:
        return NULL;
    }
}

static void carry_out(struct vbi_coll *coll, const struct vbi_step *step)
{
    if (step->kind == VBI_STEP_SEND)
        vbi_run_send(coll->run, step->rank, step->from, step->len);
    else if (step->kind == VBI_STEP_RECV)
        vbi_run_recv(coll->run, step->rank, step->to, step->len);
    else if (step->kind == VBI_STEP_RECV_OPERAND)
        vbi_run_recv_operand(coll->run, step->rank, (void *)step->from, step->len, step->combine,
                             step->to, step->other);
    else if (step->kind == VBI_STEP_COPY)
        vbi_copy(step->to, step->from, step->len);
    else if (step->kind == VBI_STEP_COMBINE)
        step->combine(step->to, step->from, step->other, step->len);
    else if (step->kind == VBI_STEP_STAGE)
        expand(coll, step);
}

static void copy_slice(struct vbi_step *step)
{
    memcpy(step->to, step->from, VBI_COPY_SLICE);
    step->to = (uint8_t *)step->to + VBI_COPY_SLICE;
    step->from = (const uint8_t *)step->from + VBI_COPY_SLICE;
    step->len -= VBI_COPY_SLICE;
}

const struct vbi_transfer *vbi_schedule_advance(struct vbi_coll *coll)
{
    struct vbi_schedule *schedule = coll->schedule;
    while (vbi_schedule_has_steps(schedule) && !vbi_group_has_failed(coll->group)) {
        struct vbi_step *step = &schedule->steps[schedule->next];
        if (step->kind == VBI_STEP_COPY && step->len > VBI_COPY_SLICE) {
            copy_slice(step);
            break;
        }
        const struct vbi_transfer *obstacle = obstacle_to(coll->run, step);
        if (obstacle)
            return vbi_group_has_failed(coll->group) ? NULL : obstacle;
        schedule->next++;
        carry_out(coll, step);
    }
    return NULL;
}

void vbi_schedule_move_steps(struct vbi_schedule *to, struct vbi_schedule *from)
{
    free(to->steps);
    to->steps = from->steps;
    to->count = from->count;
    to->capacity = from->capacity;
    to->next = from->next;
    from->steps = NULL;
}

void vbi_schedule_free(struct vbi_schedule *schedule)
{
    free(schedule->steps);
    free(schedule->buffers);
}
