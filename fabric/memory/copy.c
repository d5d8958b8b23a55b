#include "memory/copy.h"

#include "memory/guard.h"
#include "memory/proxy.h"
#include "memory/views.h"
#include "shared/remote_access.h"

#include <errno.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    /* a revoked access is noticed between pieces */
    KERNEL_PIECE_BYTES = 8 << 20,
    TURNS_FOR_ATOMICS = 70
};

static bool load_bytes(struct accessor *accessor, struct cursor *target, char *source,
                       size_t length)
{
    for (size_t done = 0; done < length && !access_is_revoked(accessor); done += VIEW_PIECE_BYTES)
        cursor_copy(target, FROM_PEER, source + done, min_u64(length - done, VIEW_PIECE_BYTES));
    return !access_is_revoked(accessor);
}

static enum copy_result copy_through_view(struct accessor *accessor, enum direction direction,
                                          char *view, struct cursor *local, size_t length)
{
    bool done = direction == TO_PEER ? store_tail_last(accessor, local, view, length)
                                     : load_bytes(accessor, local, view, length);
    return done ? COPY_DONE : COPY_INTERRUPTED;
}

/* Returns the number of bytes copied, or -1 with errno set. */
static long call_kernel(struct accessor *accessor, enum direction direction, pid_t pid,
                        uint64_t address, struct cursor *local, size_t length)
{
    struct iovec runs[MAX_SGE + 1];
    unsigned long count = 0;
    for (size_t done = 0; done < length; done += runs[count++].iov_len)
        runs[count] = cursor_next(local, length - done);

    /* The kernel finishes one range before it starts the next. */
    size_t tail_bytes = direction == TO_PEER && length > TAIL_BYTES ? TAIL_BYTES : 0;
    WRITE_ONCE(accessor->remote[0].base, address);
    WRITE_ONCE(accessor->remote[1].base, address + length - tail_bytes);
    accessor->remote[0].length = length - tail_bytes;
    accessor->remote[1].length = tail_bytes;
    if (access_is_revoked(accessor))
        return 0;
    return syscall(direction == TO_PEER ? SYS_process_vm_writev : SYS_process_vm_readv, pid, runs,
                   count, accessor->remote, tail_bytes ? 2UL : 1UL, 0UL);
}

/* Returns false, with the cursor unmoved, if the kernel refuses access to the peer. */
static bool copy_through_kernel(struct accessor *accessor, enum direction direction,
                                const struct place *place, struct cursor *local, size_t length,
                                enum copy_result *result)
{
    /* Use a thread id: after an exec, the pid would name the new program. */
    pid_t pid = model_thread_id(place->owner);
    if (!pid)
        return false;
    struct cursor moved = *local;
    *result = COPY_DONE;
    for (size_t done = 0; done < length && *result == COPY_DONE;) {
        size_t piece =
            length - done > 2UL * KERNEL_PIECE_BYTES ? KERNEL_PIECE_BYTES : length - done;
        long copied = call_kernel(accessor, direction, pid, place->address + done, &moved, piece);
        if (copied < 0 && errno != EFAULT)
            return false;
        if (copied != (long)piece) {
            bool revoked = access_is_revoked(accessor) || !accessor->remote[0].length;
            *result = revoked || !model_alive(place->owner) ? COPY_INTERRUPTED : COPY_FAULT;
        }
        done += piece;
    }
    *local = moved;
    return true;
}

static enum copy_result copy_without_view(struct accessor *accessor, enum direction direction,
                                          const struct place *place, struct cursor *local,
                                          size_t length)
{
    enum copy_result result;
    if (copy_through_kernel(accessor, direction, place, local, length, &result))
        return result;
    return proxy_copy(accessor, direction, place, local, length);
}

enum copy_result copy_bytes(struct accessor *accessor, enum direction direction,
                            const struct place *place, struct cursor *local, size_t length)
{
    char *view = view_of(place);
    return view ? copy_through_view(accessor, direction, view, local, length)
                : copy_without_view(accessor, direction, place, local, length);
}

bool copy_peek(struct accessor *accessor, const struct place *place, uint32_t *word)
{
    struct cursor local = {&(struct iovec){word, sizeof(*word)}, 0};
    enum copy_result result;
    return copy_through_kernel(accessor, FROM_PEER, place, &local, sizeof(*word), &result) &&
           result == COPY_DONE;
}

/*
 * An atomic on private memory is a read and then a write, so it needs a lock for each target. The
 * lock is free again when its holder's access ends, and is taken from a holder that is suspended.
 */
static bool lock_atomics(struct accessor *accessor, model_id target)
{
    _Atomic uint64_t *holder = &member_of(target)->atomics_holder;
    uint64_t mine = (uint64_t)(accessor - shared->accessors) << 32 | READ_ONCE(accessor->sequence);
    for (unsigned turn = 0; turn <= TURNS_FOR_ATOMICS; turn++) {
        uint64_t held = *holder;
        struct accessor *other = &shared->accessors[held >> 32];
        bool is_free = !held || other->sequence != (uint32_t)held ||
                       (turn == TURNS_FOR_ATOMICS && access_is_harmless(other, held));
        if (is_free && cas64(holder, held, mine))
            return true;
        back_off(turn);
    }
    return false;
}

static enum copy_result read_modify_write(struct accessor *accessor, const struct place *place,
                                          const struct atomic_op *op, uint64_t *old)
{
    uint64_t word;
    struct iovec piece = {&word, sizeof(word)};
    enum copy_result result;
    if (!copy_through_kernel(accessor, FROM_PEER, place, &(struct cursor){&piece, 0}, sizeof(word),
                             &result))
        return proxy_atomic(accessor, place, op, old);
    if (result != COPY_DONE)
        return result;
    *old = atomic_op_apply(op, &word);
    if (word == *old)
        return COPY_DONE;
    return copy_without_view(accessor, TO_PEER, place, &(struct cursor){&piece, 0}, sizeof(word));
}

enum copy_result copy_atomic(struct accessor *accessor, const struct place *place,
                             const struct atomic_op *op, uint64_t *old)
{
    if (!place->file && !lock_atomics(accessor, place->owner))
        return COPY_INTERRUPTED;
    char *view = view_of(place);
    if (!view)
        return place->file ? proxy_atomic(accessor, place, op, old)
                           : read_modify_write(accessor, place, op, old);
    if (access_is_revoked(accessor))
        return COPY_INTERRUPTED;
    *old = atomic_op_apply(op, view);
    return COPY_DONE;
}
