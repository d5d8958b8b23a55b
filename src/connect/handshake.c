#include "connect/handshake.h"

/* clang-format off */
#define CAN_END(state)                                   \
    [state][VBI_IN_REJECT]  = {VBI_NOTE_REJECTION, state}, \
    [state][VBI_IN_FAILURE] = {VBI_GIVE_UP, VBI_CLOSED}
#define CAN_EXPIRE(state) [state][VBI_IN_DEADLINE] = {VBI_NOTE_TIMEOUT, state}, CAN_END(state)

static const struct step {
    uint8_t action, next;
} steps[VBI_STATES][VBI_INPUTS] = {
    [VBI_DIALING][VBI_IN_CHANNEL_UP]     = {VBI_SEND_REQUEST,     VBI_REQUESTED},
    [VBI_REQUESTED][VBI_IN_RETRY]     = {VBI_SEND_REQUEST,     VBI_REQUESTED},
    [VBI_REQUESTED][VBI_IN_PENDING]   = {VBI_KEEP_WAITING,     VBI_REQUESTED},
    [VBI_REQUESTED][VBI_IN_REPLY]     = {VBI_CONNECT_DIALLER,  VBI_JOINING},
    [VBI_JOINING][VBI_IN_JOINED]      = {VBI_SEND_PROBE,       VBI_PROBING},
    [VBI_PROBING][VBI_IN_RETRY]       = {VBI_SEND_PROBE,       VBI_PROBING},
    [VBI_PROBING][VBI_IN_PROOF]       = {VBI_FINISH_DIALLER,   VBI_READY},
    [VBI_READY][VBI_IN_PROOF]         = {VBI_SEND_CONFIRM,     VBI_READY},

    [VBI_AWAITING][VBI_IN_REQUEST]    = {VBI_ADMIT,            VBI_ASKING},
    [VBI_ASKING][VBI_IN_REQUEST]      = {VBI_SEND_PENDING,     VBI_ASKING},
    [VBI_ASKING][VBI_IN_ACCEPT]       = {VBI_CONNECT_ACCEPTOR, VBI_REPLIED},
    [VBI_REPLIED][VBI_IN_REQUEST]     = {VBI_SEND_REPLY,       VBI_REPLIED},
    [VBI_REPLIED][VBI_IN_RETRY]       = {VBI_SEND_REPLY,       VBI_REPLIED},
    [VBI_REPLIED][VBI_IN_PROBE]       = {VBI_FINISH_ACCEPTOR,  VBI_CONFIRMING},
    [VBI_CONFIRMING][VBI_IN_PROBE]    = {VBI_SEND_PROOF,       VBI_CONFIRMING},
    [VBI_CONFIRMING][VBI_IN_RETRY]    = {VBI_SEND_PROOF,       VBI_CONFIRMING},
    [VBI_CONFIRMING][VBI_IN_CONFIRM]  = {VBI_SETTLE,           VBI_READY},
    [VBI_CONFIRMING][VBI_IN_DEADLINE] = {VBI_SETTLE,           VBI_READY}, /* keep-alives decide */
    [VBI_READY][VBI_IN_PROBE]         = {VBI_SEND_PROOF,       VBI_READY},

    CAN_EXPIRE(VBI_DIALING),  CAN_EXPIRE(VBI_REQUESTED), CAN_EXPIRE(VBI_JOINING),
    CAN_EXPIRE(VBI_PROBING),  CAN_EXPIRE(VBI_AWAITING),  CAN_EXPIRE(VBI_ASKING),
    CAN_EXPIRE(VBI_REPLIED),  CAN_END(VBI_CONFIRMING),   CAN_END(VBI_READY),
};
/* clang-format on */

void vbi_handshake_advance(enum vbi_state *state, enum vbi_input input, vbi_actor *act, void *self)
{
    while (input != VBI_IN_NOTHING) {
        enum vbi_state before = *state;
        const struct step *step = &steps[before][input];
        if (step->action == VBI_DO_NOTHING)
            return;
        *state = step->next;
        input = act(self, step->action, before);
    }
}

enum vbi_verdict vbi_judge_request(const struct vbi_claim *ours, const struct vbi_claim *theirs)
{
    if (theirs->session == ours->session && theirs->attempt == ours->attempt)
        return ours->awaited_siblings >> theirs->sibling & 1 ? VBI_TAKE_TOO : VBI_OUTDATED;
    if (theirs->session == ours->session)
        return theirs->attempt > ours->attempt ? VBI_TAKE : VBI_OUTDATED;
    if (ours->was_connected)
        return VBI_OUTDATED;
    return ours->is_dialing && ours->rank < theirs->rank ? VBI_MAKE_WAIT : VBI_TAKE;
}
