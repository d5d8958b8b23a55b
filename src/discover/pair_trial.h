/* Finding the first pair that works, with no connection: rdma_cm resolves each one's route. */
#pragma once

#include "discover/pairs.h"
#include "discover/path.h"

struct vbi_trial {
    const struct vbi_pair_wishes *wishes;
    int64_t timeout_ns, deadline;
    void (*failed)(void *context, const struct vbi_pair *pair); /* as vb_error() says */

    /* What is known of the pair that works. */
    uint8_t peer_gid[16];
    struct vbi_path_record record;
    bool has_record;
    bool is_assumed; /* rdma_cm could not be asked, so the peer's word is taken */
};

/* NULL if none works. Doubtful pairs are tried side by side, as a connect tries them. */
const struct vbi_pair *vbi_trial_run(struct vbi_trial *trial, const struct vbi_pairs *pairs);
