/*
 * The state of vb_interrupt(): whether it is in force, and how often it has been called. A call
 * that was blocked meanwhile returns even if it runs only after the interrupt has been cleared.
 */
#pragma once

#include "base/error.h"

#include <stdatomic.h>

enum {
    VBI_INTERRUPT_IN_FORCE = 1,
    VBI_INTERRUPT_CLOSING = 2, /* the context; only for the waits at the end of this file */
    VBI_INTERRUPT_COUNT = 4    /* and the bits above it */
};

/* How long a wait that no interrupt can wake sleeps between two looks. */
#define VBI_INTERRUPT_LOOK_NS (50 * VBI_MS)

/* These two are safe in a signal handler. */
void vbi_interrupt_raise(atomic_uint *state);
void vbi_interrupt_clear(atomic_uint *state);

static inline bool vbi_interrupt_is_in_force(const atomic_uint *state)
{
    return atomic_load(state) & VBI_INTERRUPT_IN_FORCE;
}

/* Whether there has been one since @state held @before. */
static inline bool vbi_interrupt_is_new(const atomic_uint *state, unsigned before)
{
    return (atomic_load(state) ^ before) >= VBI_INTERRUPT_COUNT;
}

VBI_COLD int vbi_fail_interrupted(const char *call);

/* What vb_interrupt_when() was given. A blocked call asks it every VBI_INTERRUPT_LOOK_NS. */
struct vbi_stop_check {
    int (*should_stop)(void *arg); /* may be NULL */
    void *arg;
};

/* The caller holds no lock. What this thread keeps for its call outlasts any calls made there. */
bool vbi_stop_check_ask(struct vbi_stop_check check);

VBI_COLD int vbi_fail_stopped(const char *call);

/*
 * For a call that blocks on something other than the data path. Between these two, the functions
 * below heed @state and @check in this thread. If those have caused the failure @rc, the second
 * says so instead.
 */
void vbi_interruptible_begin(const atomic_uint *state, struct vbi_stop_check check);
int vbi_interruptible_end(int rc, const char *call);

/* This may ask the check, so the caller holds no lock. */
bool vbi_is_interrupted(void);

/* As vbi_await_fd(), but false after an interrupt too. With an @fd of -1 it only sleeps. */
bool vbi_await_fd_interruptibly(int fd, short events, int64_t deadline);
