#include "transport/memlock.h"

#include "base/error.h"
#include "base/privilege.h"
#include "discover/cgroup.h"

#include <pthread.h>
#include <sys/resource.h>

#define CONTEXT_MIN_BYTES VBI_MIB
#define CONNECTION_BYTES (16 * VBI_KIB)
#define BORROWED_MAX (256 * VBI_MIB)
#define TRIAL_LIMIT_MAX (128 * VBI_MIB) /* A trial takes time, and defaults fit a larger limit. */
#define MEMLOCK_CURE \
    "raise `ulimit -l`, LimitMEMLOCK= for a systemd service, or --ulimit memlock= for Docker"

static atomic_size_t pinned_bytes; /* by every context of the process */
static atomic_size_t borrowed_bytes;
static atomic_uint reclaims;
static atomic_bool trial_has_failed, hides_from_forks, has_lent;

static void forget_pins(void)
{
    pinned_bytes = borrowed_bytes = 0;
    reclaims = 0;
}

/* A child inherits no registration, and has the whole limit to itself. */
__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, forget_pins);
}

void vbi_memlock_charge(size_t bytes)
{
    pinned_bytes += bytes;
}

void vbi_memlock_refund(size_t bytes)
{
    pinned_bytes -= bytes;
}

static struct rlimit memlock_limit(void)
{
    struct rlimit limit = {RLIM_INFINITY, RLIM_INFINITY};
    getrlimit(RLIMIT_MEMLOCK, &limit);
    return limit;
}

/* Asked each time, since a program may drop its privileges. */
static bool is_exempt(void)
{
    return !trial_has_failed && vbi_has_ipc_lock();
}

static size_t room_under(rlim_t limit)
{
    size_t pinned = pinned_bytes;
    return limit > pinned ? limit - pinned : 0;
}

size_t vbi_memlock_room(void)
{
    rlim_t limit = memlock_limit().rlim_cur;
    return limit == RLIM_INFINITY || is_exempt() ? SIZE_MAX : room_under(limit);
}

size_t vbi_memlock_spare(void)
{
    size_t borrowed = borrowed_bytes;
    size_t most = VBI_MIN(vbi_memlock_room() / 2 + borrowed / 2, BORROWED_MAX);
    return hides_from_forks || reclaims || most < borrowed ? 0 : most - borrowed;
}

void vbi_memlock_borrow(size_t bytes)
{
    borrowed_bytes += bytes;
    has_lent = true;
}

void vbi_memlock_give_back(size_t bytes)
{
    borrowed_bytes -= bytes;
}

bool vbi_memlock_reclaim(int64_t deadline)
{
    if (!has_lent)
        return false;
    reclaims++;
    while (borrowed_bytes && vbi_now() < deadline)
        nanosleep(&(struct timespec){.tv_nsec = VBI_MS}, NULL);
    return true;
}

void vbi_memlock_lend_again(void)
{
    reclaims--;
}

void vbi_memlock_hides_from_forks(void)
{
    hides_from_forks = true;
}

size_t vbi_memlock_trial_bytes(void)
{
    rlim_t limit = memlock_limit().rlim_cur;
    return limit <= TRIAL_LIMIT_MAX && is_exempt() ? limit + 1 : 0;
}

void vbi_memlock_trial_failed(void)
{
    trial_has_failed = true;
}

static bool may_be_memlock(int err)
{
    rlim_t limit = memlock_limit().rlim_cur;
    return (err == ENOMEM || err == EPERM) && limit != RLIM_INFINITY && !vbi_memlock_trial_bytes();
}

static const char *privilege_note(void)
{
    if (vbi_has_ipc_lock())
        return ". CAP_IPC_LOCK does not lift it for every driver";
    return geteuid() ? "" : ". Only CAP_IPC_LOCK outside any user namespace exempts root";
}

static int fail_memlock(const char *attempt)
{
    struct rlimit limit = memlock_limit();
    char hard[32] = "unlimited";
    if (limit.rlim_max != RLIM_INFINITY)
        snprintf(hard, sizeof hard, "%zu KiB", (size_t)limit.rlim_max / VBI_KIB);
    char on_loan[80] = "";
    if (borrowed_bytes)
        snprintf(on_loan, sizeof on_loan, ", %zu KiB of it only until long messages have arrived",
                 borrowed_bytes / VBI_KIB);
    return vbi_fail(VB_ELIMIT, "memlock",
                    "%s: the memlock limit is %zu KiB (hard limit %s), and Verbena has pinned %zu "
                    "KiB%s; " MEMLOCK_CURE "%s",
                    attempt, (size_t)limit.rlim_cur / VBI_KIB, hard, pinned_bytes / VBI_KIB,
                    on_loan, privilege_note());
}

int vbi_fail_to_create(int err, const char *what, const struct vbi_device *device)
{
    if (!may_be_memlock(err))
        return vbi_fail_verb(err, device->name, "cannot create %s on %s", what, device->name);
    char attempt[320];
    bool seems_roomy = vbi_memlock_room() >= CONTEXT_MIN_BYTES;
    snprintf(attempt, sizeof attempt,
             "%sno locked memory for %s on %s, which pins its queues too (a context wants at least "
             "%zu bytes, and up to %zu more for each connection)",
             seems_roomy ? "the card or the host is out of memory, or else there is " : "", what,
             device->name, CONTEXT_MIN_BYTES, CONNECTION_BYTES);
    return fail_memlock(attempt);
}

int vbi_fail_to_pin(int err, size_t len, size_t charge, const struct vbi_device *device)
{
    char attempt[240];
    bool is_suspect = may_be_memlock(err);
    bool seems_roomy = is_suspect && vbi_memlock_room() / 2 >= charge + CONTEXT_MIN_BYTES;
    snprintf(attempt, sizeof attempt, "cannot pin %zu bytes (%zu KiB) on %s%s", len,
             charge / VBI_KIB, device->name,
             seems_roomy
                 ? "; the card or the host is out of memory, unless queues have used the limit"
                 : "");
    return is_suspect ? fail_memlock(attempt) : vbi_fail_verb(err, device->name, "%s", attempt);
}
