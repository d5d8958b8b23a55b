/* Reductions beside a thread that polls their context and interrupts them at any point. */
#include "trial.h"

#include <pthread.h>
#include <unistd.h>

enum {
    FIRST_GAP_US = 400 /* at most; gaps grow, so that calls end on a slow machine too */
};

struct interrupter {
    const struct rank *self;
    atomic_bool must_stop;
};

static void *poll_and_interrupt(void *argument)
{
    struct interrupter *interrupter = argument;
    const struct rank *self = interrupter->self;
    for (uint64_t turn = 0; !interrupter->must_stop; turn++) {
        vb_event event;
        usleep(seeded_bits(turn, self->rank, 0) % (FIRST_GAP_US + turn));
        if (turn % 2) {
            OK(vb_interrupt(self->ctx));
        } else {
            int rc = vb_poll(self->ctx, &event, 1, 0);
            CHECK(rc >= 0 || rc == VB_EINTR);
        }
    }
    return NULL;
}

static void sum_while_interrupted(const struct rank *self)
{
    static const size_t counts[] = {2, 250, 1000, 20000, 150000};
    const char *text = getenv("TEST_ROUNDS");
    uint64_t calls = (text ? strtoul(text, NULL, 10) : 1) * 2 * COUNT(counts);
    struct interrupter interrupter = {.self = self};
    pthread_t thread;
    CHECK_EQ(pthread_create(&thread, NULL, poll_and_interrupt, &interrupter), 0);
    for (uint64_t seed = 0; seed < calls; seed++)
        trial_run((struct trial){self, ALL_REDUCE, type_of(VB_UINT32), VB_SUM,
                                 .count = counts[seed % COUNT(counts)], .seed = seed,
                                 .layout = seeded_bits(seed, self->rank, 1) % 2});
    interrupter.must_stop = true;
    pthread_join(thread, NULL);
    OK(vb_interrupt_clear(self->ctx));
}

/* An operand that is combined as it arrives must not be combined again when the call goes on. */
TEST(interrupted_sums_take_each_operand_once)
{
    CHECK(job_run((struct job){.size = 2, .run = sum_while_interrupted}));
    CHECK(job_run((struct job){.size = 4, .run = sum_while_interrupted}));
}
