#include "transport/shm/thread.h"

#include "base/loop.h"
#include "transport/shm/doorbell.h"
#include "transport/shm/requester.h"
#include "transport/shm/responder.h"

#include <sched.h>
#include <sys/syscall.h>

#define SPIN_NS (30 * VBI_US) /* about what a sleep and a wake-up cost */
#define NAP_NS VBI_MS

/*
 * The kernel marks the futexes on this list when the thread ends, as it does with its process. The
 * C library's robust mutex would put list pointers where a peer could change them.
 */
static void show_life(struct vbi_shm_iface *iface)
{
    _Atomic uint32_t *life = &iface->doorbells->life;
    iface->robust_entry.next = &iface->robust_head.list;
    iface->robust_head = (struct robust_list_head){
        .list = {&iface->robust_entry},
        .futex_offset = (long)((uintptr_t)life - (uintptr_t)&iface->robust_entry)};
    *life = gettid();
    syscall(SYS_set_robust_list, &iface->robust_head, sizeof iface->robust_head);
}

static void rest(struct vbi_shm_iface *iface, uint32_t changes, uint32_t state, uint32_t kicks)
{
    struct vbi_shm_doorbells *doorbells = iface->doorbells;
    const struct timespec nap = {.tv_nsec = NAP_NS};
    doorbells->responder = changes * VBI_SHM_RESPONDER_STATES + state;
    if (state == VBI_SHM_NAPPING || !(doorbells->summary[VBI_SHM_REQUESTS] || iface->has_backlog))
        syscall(SYS_futex, &doorbells->kicks, FUTEX_WAIT, kicks,
                state == VBI_SHM_NAPPING ? &nap : NULL, NULL, 0);
    doorbells->responder = VBI_SHM_AWAKE;
}

static bool work(struct vbi_shm_iface *iface, bool takes_backlog)
{
    if (!vbi_shm_has_rung(iface, VBI_SHM_REQUESTS) && !takes_backlog)
        return false;
    if (iface->is_wanted) /* The lock is not fair, and a busy peer could keep it here. */
        nanosleep(&(struct timespec){.tv_nsec = SPIN_NS}, NULL);
    pthread_mutex_lock(&iface->lock);
    bool has_moved = vbi_shm_respond(iface);
    has_moved |= takes_backlog && vbi_shm_work_off_backlog(iface);
    pthread_mutex_unlock(&iface->lock);
    return has_moved;
}

static void *run(void *argument)
{
    struct vbi_shm_iface *iface = argument;
    show_life(iface);
    uint32_t changes = 0, turns = 0;
    for (int64_t spin_until = 0;;) {
        uint32_t kicks = iface->doorbells->kicks;
        if (iface->must_stop)
            return NULL;
        bool is_program_away = turns == iface->program_turns;
        turns = iface->program_turns;
        if (work(iface, is_program_away && iface->has_backlog))
            spin_until = vbi_now() + SPIN_NS;
        if (is_program_away && vbi_now() < spin_until)
            sched_yield();
        else
            rest(iface, ++changes,
                 is_program_away && !iface->has_backlog ? VBI_SHM_ASLEEP : VBI_SHM_NAPPING, kicks);
    }
}

int vbi_shm_thread_start(struct vbi_shm_iface *iface)
{
    if (iface->has_thread)
        return 0;
    VBI_TRY(vbi_thread_start(&iface->thread, run, iface));
    pthread_setname_np(iface->thread, "verbena-shm");
    iface->has_thread = true;
    return 0;
}

void vbi_shm_thread_stop(struct vbi_shm_iface *iface)
{
    if (!iface->has_thread)
        return;
    iface->must_stop = true;
    vbi_shm_kick(iface->doorbells);
    pthread_join(iface->thread, NULL);
}

int vbi_shm_respond_in_poll(struct vbi_shm_iface *iface)
{
    if (pthread_mutex_trylock(&iface->lock))
        return 0;
    int count = vbi_shm_respond(iface);
    iface->program_turns += count;
    pthread_mutex_unlock(&iface->lock);
    return count;
}
