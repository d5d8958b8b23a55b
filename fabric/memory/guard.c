#include "memory/guard.h"

#include "shared/remote_access.h"

#if defined(__x86_64__) && __has_include(<sys/rseq.h>)
#include <sys/rseq.h>

/*
 * Labels 1 and 2 are the start and end of the sequence, and 3 is its descriptor. The kernel aborts
 * to 4, which must follow the signature. A kernel without rseq ignores the descriptor.
 */
#define SEQUENCE(instructions)            \
    ".pushsection .data.rel.ro, \"aw\"\n" \
    ".balign 32\n"                        \
    "3: .long 0, 0\n"                     \
    ".quad 1f, 2f - 1f, 4f\n"             \
    ".popsection\n"                       \
    "jmp 4f\n"                            \
    ".long %c[signature]\n"               \
    "4: lea 3b(%%rip), %%rax\n"           \
    "mov %%rax, %%fs:(%[descriptor])\n"   \
    "1: cmp %[sequence], %[revoked]\n"    \
    "je %l[was_revoked]\n" instructions "2:\n"

#define SEQUENCE_INPUTS(accessor)                                                                \
    [signature] "i"(RSEQ_SIG), [descriptor] "r"(__rseq_offset + offsetof(struct rseq, rseq_cs)), \
        [sequence] "r"(READ_ONCE((accessor)->sequence)),                                         \
        [revoked] "m"(*(uint32_t *)&(accessor)->revoked)

/* Set the registers outside the sequence, so that a preempted copy resumes where it stopped. */
static bool move_string(struct accessor *accessor, char *to, const char *from, size_t length)
{
    __asm__ goto("mov %[to], %%rdi\n"
                 "mov %[from], %%rsi\n"
                 "mov %[length], %%rcx\n" SEQUENCE("rep movsb\n")
                 :
                 : SEQUENCE_INPUTS(accessor), [to] "r"(to), [from] "r"(from), [length] "r"(length)
                 : "rax", "rcx", "rsi", "rdi", "cc", "memory"
                 : was_revoked);
    return true;
was_revoked:
    return false;
}

/* Short copies move 16 bytes, 8 bytes or one byte at a time. */
bool guarded_copy(struct accessor *accessor, char *to, const char *from, size_t length)
{
    if (length >= STRING_MOVE_BYTES)
        return move_string(accessor, to, from, length);
    __asm__ goto(SEQUENCE("   mov %[to], %%rdi\n"
                          "   mov %[from], %%rsi\n"
                          "   mov %[length], %%rcx\n"
                          "   cmp $16, %%rcx\n"
                          "   jb 7f\n"
                          "6: movups (%%rsi), %%xmm0\n"
                          "   movups %%xmm0, (%%rdi)\n"
                          "   add $16, %%rsi\n"
                          "   add $16, %%rdi\n"
                          "   sub $16, %%rcx\n"
                          "   cmp $16, %%rcx\n"
                          "   ja 6b\n"
                          "   movups -16(%%rsi, %%rcx), %%xmm0\n"
                          "   movups %%xmm0, -16(%%rdi, %%rcx)\n"
                          "   jmp 2f\n"
                          "7: test $8, %%cl\n"
                          "   jz 8f\n"
                          "   mov (%%rsi), %%rax\n"
                          "   mov %%rax, (%%rdi)\n"
                          "   mov -8(%%rsi, %%rcx), %%rax\n"
                          "   mov %%rax, -8(%%rdi, %%rcx)\n"
                          "   jmp 2f\n"
                          "8: sub $1, %%rcx\n"
                          "   jb 2f\n"
                          "   mov (%%rsi, %%rcx), %%al\n"
                          "   mov %%al, (%%rdi, %%rcx)\n"
                          "   jmp 8b\n")
                 :
                 : SEQUENCE_INPUTS(accessor), [to] "r"(to), [from] "r"(from), [length] "r"(length)
                 : "rax", "rcx", "rsi", "rdi", "xmm0", "cc", "memory"
                 : was_revoked);
    return true;
was_revoked:
    return false;
}

/* The store is the sequence's last instruction, so a restart cannot set a flag a second time. */
#define DEFINE_STORE(name, type)                                                   \
    static bool name(struct accessor *accessor, void *to, type value)              \
    {                                                                              \
        __asm__ goto(SEQUENCE("mov %[value], (%[to])\n")                           \
                     :                                                             \
                     : SEQUENCE_INPUTS(accessor), [to] "r"(to), [value] "r"(value) \
                     : "rax", "cc", "memory"                                       \
                     : was_revoked);                                               \
        return true;                                                               \
    was_revoked:                                                                   \
        return false;                                                              \
    }

#else

bool guarded_copy(struct accessor *accessor, char *to, const char *from, size_t length)
{
    if (access_is_revoked(accessor))
        return false;
    copy_small_or_large(to, from, length);
    return true;
}

#define DEFINE_STORE(name, type)                                      \
    static bool name(struct accessor *accessor, void *to, type value) \
    {                                                                 \
        if (access_is_revoked(accessor))                              \
            return false;                                             \
        RELEASE(*(_Atomic(type) *)to, value);                         \
        return true;                                                  \
    }

#endif

DEFINE_STORE(store_word, uint64_t)
DEFINE_STORE(store_byte, char)

bool guarded_tail(struct accessor *accessor, char *to, const char *from, size_t length)
{
    if (length == TAIL_BYTES && (uintptr_t)to % TAIL_BYTES == 0) {
        uint64_t word;
        memcpy(&word, from, sizeof(word));
        return store_word(accessor, to, word);
    }
    for (size_t i = 0; i < length; i++)
        if (!store_byte(accessor, to + i, from[i]))
            return false;
    return true;
}

bool store_tail_last(struct accessor *accessor, struct cursor *source, char *target, size_t length)
{
    size_t body_bytes = length - min_u64(length, TAIL_BYTES);
    for (size_t done = 0; done < body_bytes;) {
        struct iovec run = cursor_next(source, min_u64(body_bytes - done, VIEW_PIECE_BYTES));
        if (!guarded_copy(accessor, target + done, run.iov_base, run.iov_len))
            return false;
        done += run.iov_len;
    }
    char tail[TAIL_BYTES] = {0};
    cursor_copy(source, TO_PEER, tail, length - body_bytes);
    return guarded_tail(accessor, target + body_bytes, tail, length - body_bytes);
}
