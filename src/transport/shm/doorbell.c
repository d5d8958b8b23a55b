#include "transport/shm/doorbell.h"

#include <sys/eventfd.h>
#include <sys/syscall.h>

enum {
    WORD_BITS = 64
};

/* The first of these is a full fence, so the owner cannot clear a bit and miss what it stood for.
 */
static void ring(const struct vbi_shm_link *link, enum vbi_shm_bell bell)
{
    unsigned bit = link->base.peer.id % VBI_SHM_BELL_BITS, word = bit / WORD_BITS;
    struct vbi_shm_doorbells *doorbells = link->doorbells;
    atomic_fetch_or(&doorbells->words[bell][word], (uint64_t)1 << bit % WORD_BITS);
    if (!(doorbells->summary[bell] >> word & 1))
        atomic_fetch_or(&doorbells->summary[bell], (uint64_t)1 << word);
}

void vbi_shm_ring_news(struct vbi_shm_link *link)
{
    ring(link, VBI_SHM_NEWS);
    uint32_t sleeps = link->doorbells->sleeps;
    if (sleeps % 2 && sleeps != link->woken_sleep) {
        link->woken_sleep = sleeps;
        eventfd_write(link->wake_fd, 1);
    }
}

void vbi_shm_kick(struct vbi_shm_doorbells *doorbells)
{
    doorbells->kicks++;
    syscall(SYS_futex, &doorbells->kicks, FUTEX_WAKE, 1, NULL, NULL, 0);
}

static void kick_from(struct vbi_shm_link *link, uint32_t lightest)
{
    uint32_t responder = link->doorbells->responder;
    if (responder % VBI_SHM_RESPONDER_STATES >= lightest && responder != link->kicked_responder) {
        link->kicked_responder = responder;
        vbi_shm_kick(link->doorbells);
    }
}

void vbi_shm_ring_requests(struct vbi_shm_link *link, bool wakes)
{
    ring(link, VBI_SHM_REQUESTS);
    if (wakes)
        kick_from(link, VBI_SHM_ASLEEP);
}

void vbi_shm_end_nap(struct vbi_shm_link *link)
{
    kick_from(link, VBI_SHM_NAPPING);
}

static size_t ringer_offset(enum vbi_shm_bell bell)
{
    return bell == VBI_SHM_NEWS ? offsetof(struct vbi_shm_link, news_ringer)
                                : offsetof(struct vbi_shm_link, request_ringer);
}

static struct vbi_shm_ringer *ringer_of(struct vbi_shm_link *link, enum vbi_shm_bell bell)
{
    return (void *)((char *)link + ringer_offset(bell));
}

static struct vbi_shm_ringer **first_ringer(const struct vbi_shm_link *link, enum vbi_shm_bell bell)
{
    return &link->iface->ringers[bell].by_bit[link->base.own.id % VBI_SHM_BELL_BITS];
}

void vbi_shm_ringer_add(struct vbi_shm_link *link, enum vbi_shm_bell bell)
{
    ringer_of(link, bell)->next = *first_ringer(link, bell);
    *first_ringer(link, bell) = ringer_of(link, bell);
}

void vbi_shm_ringer_remove(struct vbi_shm_link *link, enum vbi_shm_bell bell)
{
    struct vbi_shm_ringer **place = first_ringer(link, bell);
    while (*place && *place != ringer_of(link, bell))
        place = &(*place)->next;
    if (*place)
        *place = (*place)->next;
}

int vbi_shm_answer_bell(struct vbi_shm_iface *iface, enum vbi_shm_bell bell,
                        int (*answer)(struct vbi_shm_link *link))
{
    struct vbi_shm_doorbells *doorbells = iface->doorbells;
    int sum = 0;
    for (uint64_t words = atomic_exchange(&doorbells->summary[bell], 0); words;
         words &= words - 1) {
        unsigned word = __builtin_ctzll(words);
        for (uint64_t bits = atomic_exchange(&doorbells->words[bell][word], 0); bits;
             bits &= bits - 1) {
            unsigned bit = word * WORD_BITS + __builtin_ctzll(bits);
            for (struct vbi_shm_ringer *ringer = iface->ringers[bell].by_bit[bit]; ringer;
                 ringer = ringer->next)
                sum += answer((void *)((char *)ringer - ringer_offset(bell)));
        }
    }
    return sum;
}
