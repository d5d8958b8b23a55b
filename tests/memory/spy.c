#include "spy.h"

#include <dlfcn.h>
#include <infiniband/verbs.h>
#include <stdatomic.h>

#define NEXT(name) ((__typeof__(&(name)))dlsym(RTLD_NEXT, #name))
#define EXPORT __attribute__((visibility("default")))

enum {
    CARDS_MAX = 300,
    REGISTRATIONS_MAX = 4096
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct card {
    char name[IBV_SYSFS_NAME_MAX];
    struct card_use use;
    size_t slow_len;
    int slow_ms;
} cards[CARDS_MAX];
static struct {
    struct ibv_mr *mr;
    uintptr_t start;
    size_t len;
    bool is_relaxed;
} registrations[REGISTRATIONS_MAX];
static atomic_bool counts_reads;
static atomic_uint reads, listings;
static int (*_Atomic post_send)(struct ibv_qp *, struct ibv_send_wr *, struct ibv_send_wr **);

/* Takes the lock. */
static struct card *enter(const char *name)
{
    pthread_mutex_lock(&lock);
    struct card *card = cards;
    while (*card->name && strcmp(card->name, name) != 0)
        CHECK(++card < cards + CARDS_MAX);
    snprintf(card->name, sizeof card->name, "%s", name);
    return card;
}

struct card_use use_of(const char *card)
{
    struct card_use use = enter(card)->use;
    pthread_mutex_unlock(&lock);
    return use;
}

void slow_down_registrations(const char *name, size_t len, int ms)
{
    struct card *card = enter(name);
    card->slow_len = len;
    card->slow_ms = ms;
    pthread_mutex_unlock(&lock);
}

static unsigned count(const void *address, bool only_relaxed)
{
    unsigned found = 0;
    pthread_mutex_lock(&lock);
    for (size_t i = 0; i < REGISTRATIONS_MAX; i++)
        found += registrations[i].mr && (registrations[i].is_relaxed || !only_relaxed) &&
                 (!address || (uintptr_t)address - registrations[i].start < registrations[i].len);
    pthread_mutex_unlock(&lock);
    return found;
}

unsigned registrations_of(const void *address)
{
    return count(address, false);
}

unsigned relaxed_registrations_of(const void *address)
{
    return count(address, true);
}

unsigned relaxed_registrations(void)
{
    return count(NULL, true);
}

void count_reads(void)
{
    counts_reads = true;
}

unsigned reads_posted(void)
{
    return reads;
}

static int count_and_post(struct ibv_qp *qp, struct ibv_send_wr *first, struct ibv_send_wr **bad)
{
    for (const struct ibv_send_wr *wr = first; wr; wr = wr->next)
        reads += wr->opcode == IBV_WR_RDMA_READ;
    return post_send(qp, first, bad);
}

unsigned card_listings(void)
{
    return listings;
}

EXPORT struct ibv_device **ibv_get_device_list(int *num_devices)
{
    listings++;
    return NEXT(ibv_get_device_list)(num_devices);
}

EXPORT struct ibv_context *ibv_open_device(struct ibv_device *device)
{
    struct ibv_context *context = NEXT(ibv_open_device)(device);
    if (!context)
        return NULL;
    struct card *card = enter(device->name);
    card->use.opens++;
    card->use.open_now++;
    pthread_mutex_unlock(&lock);
    if (counts_reads) {
        post_send = context->ops.post_send;
        context->ops.post_send = count_and_post;
    }
    return context;
}

EXPORT int ibv_close_device(struct ibv_context *context)
{
    enter(context->device->name)->use.open_now--;
    pthread_mutex_unlock(&lock);
    return NEXT(ibv_close_device)(context);
}

EXPORT struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova,
                                       unsigned access)
{
    struct ibv_mr *mr = NEXT(ibv_reg_mr_iova2)(pd, addr, length, iova, access);
    if (!mr)
        return NULL;
    struct card *card = enter(pd->context->device->name);
    card->use.pinned_bytes += length;
    size_t i = 0;
    while (registrations[i].mr)
        CHECK(++i < REGISTRATIONS_MAX);
    registrations[i].mr = mr;
    registrations[i].start = (uintptr_t)addr;
    registrations[i].len = length;
    registrations[i].is_relaxed = access & IBV_ACCESS_RELAXED_ORDERING;
    int delay_ms = length >= card->slow_len ? card->slow_ms : 0;
    pthread_mutex_unlock(&lock);
    if (delay_ms)
        sleep_ms(delay_ms);
    return mr;
}

EXPORT int ibv_dereg_mr(struct ibv_mr *mr)
{
    struct card *card = enter(mr->context->device->name);
    for (size_t i = 0; i < REGISTRATIONS_MAX; i++) {
        if (registrations[i].mr == mr) {
            card->use.pinned_bytes -= registrations[i].len;
            registrations[i].mr = NULL;
        }
    }
    pthread_mutex_unlock(&lock);
    return NEXT(ibv_dereg_mr)(mr);
}
