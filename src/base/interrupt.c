#include "base/interrupt.h"

static _Thread_local struct {
    const atomic_uint *state;
    unsigned before;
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

void vbi_interruptible_begin(const atomic_uint *state)
{
    heeded.state = state;
    heeded.before = *state;
}

int vbi_interruptible_end(int rc, const char *call)
{
    if (rc < 0 && *heeded.state & VBI_INTERRUPT_CLOSING)
        rc = vbi_fail(VB_ECANCELED, "closed", "%s ended because another thread closed the context",
                      call);
    else if (rc < 0 && vbi_is_interrupted())
        rc = vbi_fail_interrupted(call);
    heeded.state = NULL;
    return rc;
}

bool vbi_is_interrupted(void)
{
    return heeded.state &&
           (*heeded.state & VBI_INTERRUPT_CLOSING || heeded.before & VBI_INTERRUPT_IN_FORCE ||
            vbi_interrupt_is_new(heeded.state, heeded.before));
}

bool vbi_await_fd_interruptibly(int fd, short events, int64_t deadline)
{
    while (!vbi_is_interrupted()) {
        int64_t look_at = heeded.state ? vbi_now() + VBI_INTERRUPT_LOOK_NS : VBI_NEVER;
        bool is_ready = vbi_await_fd(fd, events, VBI_MIN(deadline, look_at));
        if (is_ready || look_at >= deadline)
            return is_ready;
    }
    return false;
}
