#include "transport/shm/trial.h"

enum {
    COPIES_EACH = 3, /* The best counts, since the first finds cold caches. */
    GAP_MIN = 8,
    GAP_MAX = 1024,
};

bool vbi_shm_trial_takes_other(const struct vbi_shm_trial *trial)
{
    return trial->prefers_other != (trial->timed >= COPIES_EACH);
}

void vbi_shm_trial_count(struct vbi_shm_trial *trial, int64_t ns, uint64_t len, unsigned percent)
{
    uint32_t *least = &trial->least_cost[vbi_shm_trial_takes_other(trial)];
    uint32_t cost = VBI_MIN((uint64_t)ns * VBI_MIB / len, UINT32_MAX);
    *least = trial->timed++ % COPIES_EACH ? VBI_MIN(*least, cost) : cost;
    if (trial->timed < 2 * COPIES_EACH)
        return;
    bool is_better =
        100 * (uint64_t)trial->least_cost[1] < percent * (uint64_t)trial->least_cost[0];
    bool disagrees = is_better != trial->prefers_other;
    if (disagrees && trial->is_in_doubt) {
        trial->prefers_other = is_better;
        trial->gap = GAP_MIN;
    } else if (!disagrees) {
        trial->gap = VBI_CLAMP(2 * trial->gap, GAP_MIN, GAP_MAX);
    }
    trial->is_in_doubt = disagrees && !trial->is_in_doubt;
    trial->until_next = disagrees ? GAP_MIN : trial->gap;
    trial->timed = 0;
}
