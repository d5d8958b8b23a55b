/* The hash table and the timer heap, against plain arrays. */
#include "base/loop.h"
#include "harness/harness.h"

enum {
    KEYS = 500,
    STEPS = 50000
};

static unsigned pick(unsigned step)
{
    return vbi_hash(1, &step, sizeof step) % KEYS;
}

TEST(a_map_holds_what_an_array_would)
{
    struct vbi_map map = {0};
    static bool is_present[KEYS];
    for (unsigned step = 0; step < STEPS; step++) {
        unsigned key = pick(step);
        CHECK(vbi_map_get(&map, key + 1) == (is_present[key] ? &is_present[key] : NULL));
        if (is_present[key])
            CHECK(vbi_map_remove(&map, key + 1) == &is_present[key]);
        else
            CHECK_EQ(vbi_map_put(&map, key + 1, &is_present[key]), 0);
        is_present[key] = !is_present[key];
    }
    vbi_map_free(&map);
}

TEST(the_soonest_timer_is_always_first)
{
    struct vbi_loop loop = {0};
    static struct vbi_timer timers[KEYS];
    for (unsigned step = 0; step < STEPS; step++) {
        if (step % 3)
            vbi_timer_set(&loop, &timers[pick(step)], pick(~step));
        else
            vbi_timer_cancel(&loop, step % 2 && loop.soonest ? loop.soonest : &timers[pick(step)]);
        int64_t soonest = VBI_NEVER;
        for (unsigned i = 0; i < KEYS; i++)
            soonest = timers[i].place ? VBI_MIN(soonest, timers[i].at) : soonest;
        CHECK_EQ(loop.soonest ? loop.soonest->at : VBI_NEVER, soonest);
    }
}
