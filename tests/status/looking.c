#include "looking.h"

static const vb_status *last;

const vb_status *look_at(pid_t pid)
{
    vb_status_free(last);
    OK(vb_status_query(VB_STATUS_OPTIONS(.pid = pid, .timeout_ms = 50000), &last));
    return last;
}

const vb_blocked_call *await_blocked(pid_t pid, const char *name, const char *reason)
{
    for (;; sleep_ms(2))
        for (const vb_status *status = look_at(pid); status; status = status->next)
            for (const vb_blocked_call *call = status->calls; call; call = call->next)
                if (!strcmp(call->name, name) && !strcmp(call->reason, reason))
                    return call;
}
