#include "transport/user_region.h"

#include "base/log.h"
#include "base/loop.h"

#include <time.h>

#define PATIENCE_NS (200 * VBI_MS) /* The caller has keep-alives to answer. */
enum {
    RKEY_BYTES = 4
};

/* A thread that ends a card's standby. */
struct vbi_pinner {
    pthread_t thread;
    struct vbi_domain *domain;
    struct vbi_device *device;
    struct vbi_error failure;
};

static size_t part_count(const struct vbi_region *region)
{
    return region->parts ? region->parts->count : 1;
}

static bool is_indirect(const struct vbi_user_region *user, unsigned card)
{
    return user->indirect_cards >> card & 1;
}

static void write_rkeys(struct vbi_user_region *user, unsigned card)
{
    const struct vbi_region *region = user->region;
    const struct vbi_region *parts = region->parts ? region->parts->at : region;
    size_t count = part_count(region);
    for (size_t i = 0; i < count; i++)
        vbi_store32(user->table.base + (card * count + i) * RKEY_BYTES, parts[i].on[card].rkey);
}

static bool is_open_to_peers(const struct vbi_region *region)
{
    return region->access & (VBI_ACCESS_READ | VBI_ACCESS_WRITE | VBI_ACCESS_ATOMIC);
}

static uint32_t cards_with(const struct vbi_region *region)
{
    uint32_t cards = 0;
    for (unsigned i = 0; i < region->domain->device_count; i++)
        if (region->on[i].handle && !vbi_region_has_lost(region, region->domain->devices[i]))
            cards |= 1u << i;
    return cards;
}

/* @refusing gets a bit for each card that takes no device memory. Some other must take it. */
static int pin_on_cards_in_use(struct vbi_region *region, uint32_t *refusing)
{
    *refusing = 0;
    const struct vbi_domain *domain = region->domain;
    if (!domain->device_count)
        return vbi_region_check_mapping(region);
    /* A table would cost a card on standby as much as a region of one page does. */
    bool is_cheap = is_open_to_peers(region) && !region->device_memory &&
                    vbi_region_charge(region) <= (size_t)getpagesize();
    bool has_card = false;
    for (unsigned i = 0; i < domain->device_count; i++) {
        struct vbi_device *device = domain->devices[i];
        int rc = device->is_standby && !is_cheap ? 0 : vbi_region_pin(region, device);
        VBI_TRY(rc == VB_ENOTSUP && region->device_memory ? 0 : rc);
        *refusing |= (uint32_t)(rc < 0) << i;
        has_card |= !vbi_region_has_lost(region, device);
    }
    if (*refusing && !cards_with(region))
        return VB_ENOTSUP; /* The last refusal has said why. */
    if (has_card)
        return 0;
    return vbi_fail(VB_ENODEV, "device-failed",
                    "cannot register memory: %s has failed or was removed; see the kernel's log",
                    domain->devices[0]->name);
}

static int fail_for_card_in_use(const struct vbi_region *region, const struct vbi_device *device)
{
    char names[VBI_CARD_NAMES_MAX];
    return vbi_fail(VB_ENOTSUP, "device-memory",
                    "%s does not take this device memory, and a connection has used that card; "
                    "register the memory before connecting, or set VERBENA_PORTS=%s",
                    device->name, vbi_domain_name_cards(region->domain, cards_with(region), names));
}

/* vbi_standby_end() uses the two flags in the other order, so one of us sees the other's. */
static int begin_standby(const struct vbi_region *region, uint32_t cards)
{
    for (; cards; cards &= cards - 1) {
        struct vbi_device *device = region->domain->devices[__builtin_ctz(cards)];
        device->is_standby = true;
        if (device->was_needed) {
            device->is_standby = false;
            return fail_for_card_in_use(region, device);
        }
        vbi_log("%s does not take the device memory, so no connection will use it", device->name);
    }
    return 0;
}

static int make_table(struct vbi_user_region *user)
{
    const struct vbi_region *region = user->region;
    struct vbi_domain *domain = region->domain;
    for (unsigned i = 0; i < domain->device_count; i++)
        user->indirect_cards |= (uint32_t)(region->parts || !region->on[i].handle) << i;
    if (!user->indirect_cards)
        return 0;
    size_t len = domain->device_count * part_count(region) * RKEY_BYTES;
    if (!vbi_domain_can_register_whole(domain, len))
        return vbi_fail(
            VB_ELIMIT, "memory",
            "a region of %zu bytes would have %zu parts, since a card registers at most "
            "%" PRIu64 " bytes at once; register several smaller regions",
            region->len, part_count(region), domain->max_region_bytes);
    VBI_TRY(vbi_region_map(&user->table, domain, len, VBI_ACCESS_READ, NULL));
    for (unsigned i = 0; i < domain->device_count; i++) {
        VBI_TRY(is_indirect(user, i) ? vbi_region_pin(&user->table, domain->devices[i]) : 0);
        write_rkeys(user, i);
    }
    return 0;
}

int vbi_user_region_pin(struct vbi_user_region *user, struct vbi_region *region)
{
    struct vbi_standby *standby = &region->domain->standby;
    *user = (struct vbi_user_region){.region = region};
    /* The long work is done without the lock. The second pass is for a standby that has ended. */
    uint32_t refusing;
    int rc = pin_on_cards_in_use(region, &refusing);
    pthread_mutex_lock(&standby->regions_lock);
    if (rc == 0)
        rc = pin_on_cards_in_use(region, &refusing);
    if (rc == 0)
        rc = begin_standby(region, refusing);
    if (rc == 0 && is_open_to_peers(region))
        rc = make_table(user);
    if (rc == 0)
        vbi_append(&standby->regions, &user->node);
    pthread_mutex_unlock(&standby->regions_lock);
    if (rc < 0)
        vbi_user_region_unpin(user);
    return rc;
}

void vbi_user_region_unpin(struct vbi_user_region *user)
{
    if (!user->region)
        return;
    struct vbi_standby *standby = &user->region->domain->standby;
    pthread_mutex_lock(&standby->regions_lock);
    vbi_unlist(&user->node);
    pthread_mutex_unlock(&standby->regions_lock);
    vbi_region_free(&user->table);
    vbi_region_unpin(user->region);
    *user = (struct vbi_user_region){0};
}

uint32_t vbi_user_region_rkey(const struct vbi_user_region *user, unsigned card)
{
    return (is_indirect(user, card) ? &user->table : user->region)->on[card].rkey;
}

/* Rails are retried for ever, and each failed attempt would take all of the limit for a moment. */
static int check_room(const struct vbi_standby *standby, const struct vbi_device *device)
{
    size_t needed = 0;
    VBI_EACH (user, &standby->regions, struct vbi_user_region, node)
        needed += user->region->on[device->index].handle ? 0 : vbi_region_charge(user->region);
    return needed <= vbi_memlock_room() ? 0 : vbi_fail_to_pin(ENOMEM, needed, needed, device);
}

static int pin_all_on(struct vbi_standby *standby, struct vbi_device *device)
{
    VBI_TRY(check_room(standby, device));
    VBI_EACH (user, &standby->regions, struct vbi_user_region, node) {
        VBI_TRY(vbi_region_pin(user->region, device));
        if (is_indirect(user, device->index))
            write_rkeys(user, device->index);
    }
    return 0;
}

/* A registration whose rkey is in a key must stay. */
static void unpin_all_from(struct vbi_standby *standby, const struct vbi_device *device)
{
    VBI_EACH (user, &standby->regions, struct vbi_user_region, node) {
        if (is_indirect(user, device->index) || !is_open_to_peers(user->region))
            vbi_region_unpin_from(user->region, device);
    }
}

static void *run_pinner(void *argument)
{
    struct vbi_pinner *pinner = argument;
    struct vbi_standby *standby = &pinner->domain->standby;
    pthread_mutex_lock(&standby->regions_lock);
    int rc = pin_all_on(standby, pinner->device);
    if (rc < 0) {
        vbi_error_save(&pinner->failure, rc);
        unpin_all_from(standby, pinner->device);
    } else {
        pinner->device->is_standby = false;
    }
    pthread_mutex_unlock(&standby->regions_lock);
    return NULL;
}

static int start_pinner(struct vbi_domain *domain, struct vbi_device *device)
{
    struct vbi_pinner *pinner = malloc(sizeof *pinner);
    if (!pinner)
        return vbi_no_memory();
    vbi_log("%s is needed, so the registered memory is pinned there too", device->name);
    *pinner = (struct vbi_pinner){.domain = domain, .device = device};
    int rc = vbi_thread_start(&pinner->thread, run_pinner, pinner);
    if (rc < 0)
        free(pinner);
    else
        domain->standby.pinners[device->index] = pinner;
    return rc;
}

static int await_pinner(struct vbi_pinner **place, int64_t patience_ns)
{
    struct vbi_pinner *pinner = *place;
    struct timespec until;
    clock_gettime(CLOCK_REALTIME, &until);
    until.tv_sec += (until.tv_nsec + patience_ns) / (1000 * VBI_MS);
    until.tv_nsec = (until.tv_nsec + patience_ns) % (1000 * VBI_MS);
    if (pthread_timedjoin_np(pinner->thread, NULL, &until))
        return vbi_fail(VB_EUNREACH, "port-down",
                        "%s has just come up, and the registered memory is still being pinned "
                        "there; try again",
                        pinner->device->name);
    int rc = vbi_error_take(&pinner->failure);
    free(pinner);
    *place = NULL;
    return rc;
}

int vbi_standby_end(struct vbi_domain *domain, struct vbi_device *device)
{
    device->was_needed = true;
    if (VBI_LIKELY(!device->is_standby))
        return 0;
    struct vbi_pinner **place = &domain->standby.pinners[device->index];
    pthread_mutex_lock(&domain->standby.pinners_lock);
    bool is_first = !*place && device->is_standby;
    int rc = is_first ? start_pinner(domain, device) : 0;
    if (*place)
        rc = await_pinner(place, is_first ? PATIENCE_NS : 0);
    pthread_mutex_unlock(&domain->standby.pinners_lock);
    return rc;
}

void vbi_standby_finish(struct vbi_domain *domain)
{
    for (unsigned i = 0; i < domain->device_count; i++) {
        struct vbi_pinner *pinner = domain->standby.pinners[i];
        if (!pinner)
            continue;
        pthread_join(pinner->thread, NULL);
        vbi_error_clear(&pinner->failure);
        free(pinner);
    }
}
