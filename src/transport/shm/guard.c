#include "transport/shm/guard.h"

#include "base/copy.h"

#if defined(__x86_64__) && __has_include(<sys/rseq.h>)
#include <sys/rseq.h>

enum {
    STEP_BYTES = 256 * 1024, /* An owner that ends the access waits for at most one step. */
    DETOUR_BYTES = 8192,
    DETOUR_SHIFT = 64,
};

/* Label 3 describes the sequence from 1 to 2 to the kernel, which resumes it at 4. */
#define GUARDED(instruction)            \
    ".pushsection __rseq_cs, \"aw\"\n"  \
    ".balign 32\n"                      \
    "3: .long 0, 0\n"                   \
    ".quad 1f, 2f - 1f, 4f\n"           \
    ".popsection\n"                     \
    "jmp 4f\n"                          \
    ".byte 0x0f, 0xb9, 0x3d\n"          \
    ".long %c[signature]\n"             \
    "4: leaq 3b(%%rip), %%rdx\n"        \
    "movq %%rdx, %%fs:(%[current])\n"   \
    "1: cmpl %[expected], (%[epoch])\n" \
    "jne 5f\n" instruction "\n"         \
    "2: movb $1, %[is_done]\n"          \
    "5: movq $0, %%fs:(%[current])\n"

#define GUARD_INPUTS(guard)                                                                  \
    [epoch] "r"((guard).epoch), [expected] "r"((guard).expected), [signature] "i"(RSEQ_SIG), \
        [current] "r"(__rseq_offset + offsetof(struct rseq, rseq_cs))

bool vbi_shm_can_guard(void)
{
    return __rseq_size > 0;
}

/* An interrupted `rep movsb` leaves its progress in the registers, so it goes on from there. */
static bool move(struct vbi_shm_guard guard, uint8_t *to, const uint8_t *from, size_t len)
{
    bool is_done = false;
    __asm__ volatile(GUARDED("rep movsb")
                     : [is_done] "+&q"(is_done), "+&D"(to), "+&S"(from), "+&c"(len)
                     : GUARD_INPUTS(guard)
                     : "rdx", "cc", "memory");
    return is_done;
}

/* A program that watches a word must not see half of it change. */
static bool store_word(struct vbi_shm_guard guard, void *to, const void *from)
{
    bool is_done = false;
    uint64_t value;
    memcpy(&value, from, sizeof value);
    __asm__ volatile(GUARDED("movq %[value], (%[to])")
                     : [is_done] "+&q"(is_done)
                     : [value] "r"(value), [to] "r"(to), GUARD_INPUTS(guard)
                     : "rdx", "cc", "memory");
    return is_done;
}

/* Through a buffer that lies at a distance from the target at which `rep movsb` is fast. */
static VBI_NEVER_INLINE bool move_by_detour(struct vbi_shm_guard guard, uint8_t *to,
                                            const uint8_t *from, size_t len)
{
    uint8_t buffer[DETOUR_SHIFT + DETOUR_BYTES], *detour = buffer;
    if (vbi_is_slow_for_memcpy((uintptr_t)to - (uintptr_t)detour))
        detour += DETOUR_SHIFT;
    vbi_copy(detour, from, len);
    return move(guard, to, detour, len);
}

bool vbi_shm_guarded_copy(struct vbi_shm_guard guard, uint8_t *to, const uint8_t *from, size_t len)
{
    if (len == sizeof(uint64_t))
        return store_word(guard, to, from);
    bool is_slow =
        len >= VBI_COPY_LONG_BYTES && vbi_is_slow_for_memcpy((uintptr_t)to - (uintptr_t)from);
    for (size_t done = 0, step; done < len; done += step) {
        step = VBI_MIN(len - done, is_slow ? DETOUR_BYTES : STEP_BYTES);
        if (!(is_slow ? move_by_detour : move)(guard, to + done, from + done, step))
            return false;
    }
    return true;
}

bool vbi_shm_guarded_atomic(struct vbi_shm_guard guard, void *word,
                            const struct vbi_request *request, uint64_t *old)
{
    bool is_done = false;
    uint64_t value = request->operand;
    if (request->opcode == VBI_FETCH_ADD)
        __asm__ volatile(GUARDED("lock xaddq %[value], (%[word])")
                         : [is_done] "+&q"(is_done), [value] "+&r"(value)
                         : [word] "r"(word), GUARD_INPUTS(guard)
                         : "rdx", "cc", "memory");
    else
        __asm__ volatile(GUARDED("lock cmpxchgq %[desired], (%[word])")
                         : [is_done] "+&q"(is_done), "+&a"(value)
                         : [desired] "r"(request->desired), [word] "r"(word), GUARD_INPUTS(guard)
                         : "rdx", "cc", "memory");
    *old = value;
    return is_done;
}

#else /* The owner's responder does every write. */

bool vbi_shm_can_guard(void)
{
    return false;
}

bool vbi_shm_guarded_copy(struct vbi_shm_guard guard, uint8_t *to, const uint8_t *from, size_t len)
{
    (void)guard, (void)to, (void)from, (void)len;
    return false;
}

bool vbi_shm_guarded_atomic(struct vbi_shm_guard guard, void *word,
                            const struct vbi_request *request, uint64_t *old)
{
    (void)guard, (void)word, (void)request, (void)old;
    return false;
}

#endif
