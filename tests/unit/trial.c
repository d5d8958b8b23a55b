/* How shm chooses between two ways to copy. */
#include "transport/shm/trial.h"
#include "harness/harness.h"

/* Give how many of the copies took the other way. */
static int copy(struct vbi_shm_trial *trial, int copies, int usual_ns, int other_ns)
{
    int others = 0;
    while (copies--) {
        bool is_timed = vbi_shm_trial_is_on(trial), is_other = vbi_shm_trial_takes_other(trial);
        others += is_other;
        if (is_timed)
            vbi_shm_trial_count(trial, is_other ? other_ns : usual_ns, 4096, 90);
    }
    return others;
}

TEST(nearly_all_copies_take_the_faster_way_whichever_that_has_become)
{
    struct vbi_shm_trial trial = {0};
    CHECK_RANGE(copy(&trial, 100000, 100, 400), 1, 500);
    CHECK_RANGE(copy(&trial, 100000, 800, 400), 98000, 99999);
    CHECK_RANGE(copy(&trial, 100000, 400, 380), 1, 2000);
}

TEST(one_trial_that_was_disturbed_changes_nothing)
{
    struct vbi_shm_trial trial = {0};
    copy(&trial, 6, 5000, 400);
    CHECK(trial.is_in_doubt && !trial.prefers_other);
    CHECK_RANGE(copy(&trial, 20, 100, 400), 3, 3);
    CHECK(!trial.is_in_doubt && !trial.prefers_other);
}
