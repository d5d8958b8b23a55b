#include "trial.h"

#include <inttypes.h>
#include <math.h>

enum {
    /* Input repeats after this prime, so that a long vector is cheap to make and to check. */
    PERIOD = 251,
    GUARD = 8,
};

static size_t min(size_t a, size_t b)
{
    return a < b ? a : b;
}

static size_t input_count(const struct trial *trial)
{
    return trial->count * (trial->call == REDUCE_SCATTER ? trial->self->size : 1);
}

static size_t first_of_output(const struct trial *trial)
{
    return trial->call == REDUCE_SCATTER ? trial->self->rank * trial->count : 0;
}

static uint64_t input_of(const struct trial *trial, int rank, size_t index)
{
    return seeded_element(trial->type, trial->seed, rank, index % PERIOD);
}

static void make_buffers(struct trial *trial)
{
    const struct type *type = trial->type;
    size_t in_len = input_count(trial) * type->size, period_len = PERIOD * type->size;
    trial->memory_len = trial->misalignment + in_len + trial->count * type->size + 3 * GUARD;
    trial->memory = malloc(trial->memory_len);
    trial->before = malloc(trial->memory_len);
    CHECK(trial->memory && trial->before);
    memset(trial->memory, 0x5a, trial->memory_len);

    trial->in = trial->memory + GUARD + trial->misalignment;
    for (size_t i = 0; i < min(PERIOD, input_count(trial)); i++)
        set_element(type, trial->in, i, input_of(trial, trial->self->rank, i));
    for (size_t at = period_len; at < in_len; at += period_len)
        memcpy(trial->in + at, trial->in, min(period_len, in_len - at));
    memcpy(trial->before, trial->memory, trial->memory_len);

    trial->out = trial->layout == APART      ? trial->in + in_len + GUARD
                 : trial->layout == IN_PLACE ? trial->in
                                             : trial->in + first_of_output(trial) * type->size;
    trial->mem = NULL;
    if (trial->is_registered)
        OK(vb_mem_register(trial->self->ctx, trial->memory, trial->memory_len, NULL, &trial->mem));
}

static int make_call(struct trial *trial)
{
    vb_group *group = trial->self->group;
    const vb_op *op =
        VB_OP(.flags = trial->is_async ? VB_ASYNC : 0, .user = trial, .mem = trial->mem);
    int type = trial->type->id, reduction = trial->reduction;
    if (trial->call == ALL_REDUCE)
        return vb_all_reduce(group, trial->in, trial->out, trial->count, type, reduction, op);
    if (trial->call == REDUCE)
        return vb_reduce(group, trial->in, trial->out, trial->count, type, reduction, trial->root,
                         op);
    return vb_reduce_scatter(group, trial->in, trial->out, trial->count, type, reduction, op);
}

void trial_start(struct trial *trial)
{
    make_buffers(trial);
    int rc;
    while ((rc = make_call(trial)) == VB_EINTR)
        OK(vb_interrupt_clear(trial->self->ctx));
    OK(rc);
}

void trial_await(struct trial *trials, int count)
{
    for (int left = count; left;) {
        vb_event event;
        if (!OK(vb_poll(trials->self->ctx, &event, 1, VB_FOREVER)) || event.kind != VB_EV_DONE)
            continue;
        struct trial *done = event.user;
        CHECK_EQ(event.status, 0);
        CHECK(done >= trials && done < trials + count && done->is_async);
        done->is_async = false;
        left--;
    }
}

/* A rounded result depends on the order, but stays within half a last place for each step. */
static bool is_right(const struct trial *trial, size_t index, uint64_t bits)
{
    const struct type *type = trial->type, *exact = type_of(VB_FLOAT64);
    bool is_rounded = type->precision && trial->reduction <= VB_PRODUCT && trial->self->size > 2;
    uint64_t expected = input_of(trial, 0, index);
    if (!is_rounded) {
        for (int rank = 1; rank < trial->self->size; rank++)
            expected =
                reference_combine(type, trial->reduction, expected, input_of(trial, rank, index));
        return bits == expected;
    }
    double result = value_of(type, expected), scale = fabs(result);
    for (int rank = 1; rank < trial->self->size; rank++) {
        double value = value_of(type, input_of(trial, rank, index));
        result = trial->reduction == VB_SUM ? result + value : result * value;
        scale = trial->reduction == VB_SUM ? scale + fabs(value) : fabs(result);
    }
    double steps = (type == exact ? 2 : 1) * trial->self->size;
    return fabs(value_of(type, bits) - result) <= steps * ldexp(scale, -type->precision);
}

static void check_output(const struct trial *trial)
{
    const struct type *type = trial->type;
    size_t period_len = PERIOD * type->size;
    for (size_t at = 0; at < trial->count; at += PERIOD) {
        size_t count = min(PERIOD, trial->count - at);
        const uint8_t *bytes = trial->out + at * type->size;
        if (at && memcmp(bytes, bytes - period_len, count * type->size) == 0)
            continue;
        for (size_t i = at; i < at + count; i++)
            if (!is_right(trial, first_of_output(trial) + i, element_at(type, trial->out, i)))
                FAIL("element %zu of %zu is wrong: %d ranks, call %d, type %d, reduction %d, root "
                     "%d, layout %d, seed %" PRIu64,
                     i, trial->count, trial->self->size, trial->call, type->id, trial->reduction,
                     trial->root, trial->layout, trial->seed);
    }
}

void trial_finish(struct trial *trial)
{
    if (trial->call != REDUCE || trial->root == trial->self->rank) {
        check_output(trial);
        memcpy(trial->before + (trial->out - trial->memory), trial->out,
               trial->count * trial->type->size);
    }
    CHECK(memcmp(trial->memory, trial->before, trial->memory_len) == 0);
    OK(vb_mem_free(trial->mem));
    free(trial->memory);
    free(trial->before);
}

void trial_run(struct trial trial)
{
    trial_start(&trial);
    trial_await(&trial, trial.is_async);
    trial_finish(&trial);
}
