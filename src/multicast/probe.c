/* What a card does with the loopback flag: one member sets it, and another on its port watches. */
#include "multicast/join.h"

#include <verbena/endpoint.h>
#include <verbena/transfer.h>

/* Packets may be lost, and switches may learn of a group late, so one silence proves nothing. */
enum {
    PROOFS_NEEDED = 4,
    ROUNDS_MAX = 40,
    ECHO_MS = 100,
    STRAGGLER_MS = 10,
};

struct mark {
    uint64_t probe;
    uint64_t is_flagged;
};

/* Which of the two marks have reached a member. Other programs' packets are passed over. */
static int listen_for(vb_ep *ep, uint64_t probe, bool heard[2], uint32_t timeout_ms)
{
    uint8_t packet[4096];
    int64_t deadline = vbi_now() + timeout_ms * VBI_MS;
    for (int left_ms; !heard[false] && (left_ms = vbi_ms_until(deadline)) > 0;) {
        size_t len;
        struct mark mark;
        int rc = vb_recv(ep, packet, sizeof packet, &len, VB_OP(.timeout_ms = left_ms));
        if (rc < 0)
            return rc == VB_ETIMEDOUT ? 0 : rc;
        memcpy(&mark, packet, sizeof mark);
        if (len == sizeof mark && mark.probe == probe)
            heard[mark.is_flagged != 0] = true;
    }
    return 0;
}

/* The plain member's mark follows the flagged one's, and proves that the group carries packets. */
static int compare(vb_ep *flagged, vb_ep *plain, const char *group)
{
    uint64_t probe = vbi_random();
    bool reached_itself = false, reached_other = false;
    int proofs = 0;
    for (int round = 0; round < ROUNDS_MAX && proofs < PROOFS_NEEDED; round++) {
        bool at_flagged[2] = {0}, at_plain[2] = {0};
        VBI_TRY(vb_send(flagged, &(struct mark){probe, true}, sizeof(struct mark), NULL));
        VBI_TRY(vb_flush(flagged, NULL));
        VBI_TRY(vb_send(plain, &(struct mark){probe, false}, sizeof(struct mark), NULL));
        VBI_TRY(listen_for(plain, probe, at_plain, ECHO_MS));
        VBI_TRY(listen_for(flagged, probe, at_flagged, STRAGGLER_MS));
        proofs += at_plain[false];
        reached_itself |= at_flagged[true];
        reached_other |= at_plain[true];
    }
    if (proofs < PROOFS_NEEDED)
        return vbi_fail(VB_EUNREACH, "multicast-silent",
                        "packets to %s do not come back to this port even without the flag, so its "
                        "effect cannot be seen",
                        group);
    return reached_itself ? VB_LOOPBACK_IGNORED : reached_other ? VB_LOOPBACK_QP : VB_LOOPBACK_HOST;
}

int vb_multicast_probe(vb_ctx *ctx, const char *group, const vb_multicast_options *options)
{
    vb_multicast_options ours;
    VBI_TRY(vbi_membership_read_options("vb_multicast_probe()", ctx, group, options, &ours));
    ours.flags &= VB_MULTICAST_IPOIB;
    ours.hear = VB_HEAR_EVERYONE;
    vb_ep *plain, *flagged;
    VBI_ENTER(ctx, "vb_multicast_probe()");
    VBI_TRY(vbi_membership_join(ctx, group, &ours, false, &plain));
    int rc = vbi_membership_join(ctx, group, &ours, true, &flagged);
    if (rc == 0) {
        vbi_ctx_step_out(ctx);
        rc = compare(flagged, plain, group);
        vbi_ctx_step_in(ctx);
        vbi_ep_abort(flagged, VBI_WHY_GONE, "");
    } else if (rc == VB_ENOTSUP) {
        rc = VB_LOOPBACK_REFUSED;
    }
    vbi_ep_abort(plain, VBI_WHY_GONE, "");
    return rc;
}
