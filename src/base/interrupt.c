#include "base/interrupt.h"

static _Thread_local struct heeded {
    const atomic_uint *state;
    unsigned before;
    bool is_stopped;
    struct vbi_stop_check check;
    int64_t ask_at;
} heeded;

void vbi_interrupt_raise(atomic_uint *state)
{
    unsigned before = *state;
    while (!atomic_compare_exchange_weak(state, &before,
                                         (before + VBI_INTERRUPT_COUNT) | VBI_INTERRUPT_IN_FORCE))
        continue;
}

void vbi_interrupt_clear(atomic_uint *state)
{
    *state &= ~(unsigned)VBI_INTERRUPT_IN_FORCE;
}

int vbi_fail_interrupted(const char *call)
{
    return vbi_fail(VB_EINTR, "interrupted",
                    "%s was interrupted; calls can block again after vb_interrupt_clear()",
                    call ? call : "the call");
}

bool vbi_stop_check_ask(struct vbi_stop_check check)
{
    struct heeded own = heeded;
    struct vbi_last_error error;
    heeded.state = NULL;
    vbi_error_set_aside(&error);
    bool stops = check.should_stop(check.arg);
    vbi_error_put_back(&error);
    heeded = own;
    return stops;
}

int vbi_fail_stopped(const char *call)
{
    return vbi_fail(VB_EINTR, "interrupted", "%s was interrupted", call ? call : "the call");
}

void vbi_interruptible_begin(const atomic_uint *state, struct vbi_stop_check check)
{
    heeded = (struct heeded){.state = state,
                             .before = *state,
                             .check = check,
                             .ask_at =
                                 check.should_stop ? vbi_now() + VBI_INTERRUPT_LOOK_NS : VBI_NEVER};
}

static bool has_interrupt(void)
{
    return heeded.before & VBI_INTERRUPT_IN_FORCE ||
           vbi_interrupt_is_new(heeded.state, heeded.before);
}

int vbi_interruptible_end(int rc, const char *call)
{
    if (rc < 0 && *heeded.state & VBI_INTERRUPT_CLOSING)
        rc = vbi_fail(VB_ECANCELED, "closed", "%s ended because another thread closed the context",
                      call);
    else if (rc < 0 && heeded.is_stopped)
        rc = vbi_fail_stopped(call);
    else if (rc < 0 && has_interrupt())
        rc = vbi_fail_interrupted(call);
    heeded.state = NULL;
    return rc;
}

bool vbi_is_interrupted(void)
{
    if (!heeded.state)
        return false;
    if (heeded.is_stopped || *heeded.state & VBI_INTERRUPT_CLOSING || has_interrupt())
        return true;
    if (vbi_now() >= heeded.ask_at) {
        heeded.is_stopped = vbi_stop_check_ask(heeded.check);
        heeded.ask_at = vbi_now() + VBI_INTERRUPT_LOOK_NS;
    }
    return heeded.is_stopped;
}

bool vbi_await_fd_interruptibly(int fd, short events, int64_t deadline)
{
    while (!vbi_is_interrupted()) {
        int64_t look_at =
            heeded.state ? VBI_MIN(vbi_now() + VBI_INTERRUPT_LOOK_NS, heeded.ask_at) : VBI_NEVER;
        bool is_ready = vbi_await_fd(fd, events, VBI_MIN(deadline, look_at));
        if (is_ready || look_at >= deadline)
            return is_ready;
    }
    return false;
}
