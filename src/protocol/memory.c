#include "protocol/memory.h"

#include "base/settings.h"

enum {
    KEY_VERSION = 2,
    RIGHTS_SHIFT = 8,    /* from the VB_MEM_ flags to the bits of a key */
    PART_SHIFT_MIN = 12, /* A part is a page or more. */
    IS_ON_DEVICE = 0x20, /* These three share the byte of the rights. */
    HAS_TABLE = 0x40,
    IS_RELAXED = 0x80,
};
_Static_assert(sizeof((vb_mem *)0)->key <= VB_KEY_MAX, "VB_KEY_MAX is a promise");

/*
 * With relaxed ordering, a peer's flush has to wait for a read, so puts get it only on request. An
 * atomic may release a lock on what earlier puts wrote, and must never pass them.
 */
static unsigned access_for(const struct vbi_domain *domain, uint32_t rights)
{
    bool is_relaxed =
        !(rights & VB_MEM_ATOMIC) && (!(rights & VB_MEM_PUT) || domain->relaxed_ordering);
    return VBI_ACCESS_WINDOWS | (rights & VB_MEM_GET ? VBI_ACCESS_READ : 0) |
           (rights & VB_MEM_PUT ? VBI_ACCESS_WRITE : 0) |
           (rights & VB_MEM_ATOMIC ? VBI_ACCESS_ATOMIC : 0) | (is_relaxed ? VBI_ACCESS_RELAXED : 0);
}

static size_t tail_offset(const uint8_t *key)
{
    return VBI_KEY_HEAD + 4 * (size_t)key[VBI_KEY_AT_CARDS];
}

/* Programs gather keys at one length, so it must not depend on the region or on ports that are up.
 */
static size_t key_length(const uint8_t *key)
{
    return tail_offset(key) + VBI_KEY_TAIL;
}

static void write_key(vb_mem *mem)
{
    const struct vbi_domain *domain = mem->region.domain;
    mem->key[VBI_KEY_AT_VERSION] = KEY_VERSION;
    mem->key[VBI_KEY_AT_RIGHTS] = mem->rights >> RIGHTS_SHIFT;
    mem->key[VBI_KEY_AT_CARDS] = domain->device_count;
    vbi_store64(mem->key + VBI_KEY_AT_DOMAIN, domain->id);
    vbi_store64(mem->key + VBI_KEY_AT_BASE, (uintptr_t)mem->region.base);
    vbi_store64(mem->key + VBI_KEY_AT_LENGTH, mem->region.len);
    vbi_store64(mem->key + VBI_KEY_AT_NUMBER, mem->number);
    vbi_store64(mem->key + VBI_KEY_AT_SECRET, mem->entry.secret);
    for (unsigned i = 0; i < domain->device_count && mem->rights; i++)
        vbi_store32(mem->key + VBI_KEY_HEAD + 4 * i, vbi_user_region_rkey(&mem->pinned, i));
    if (mem->rights & VB_MEM_PUT && mem->region.access & VBI_ACCESS_RELAXED)
        mem->key[VBI_KEY_AT_RIGHTS] |= IS_RELAXED;
    if (mem->device_memory) {
        mem->key[VBI_KEY_AT_RIGHTS] |= IS_ON_DEVICE;
        vbi_store64(mem->key + VBI_KEY_AT_SECRET, mem->device_memory->far_cards);
    }
    if (!mem->pinned.indirect_cards)
        return;
    mem->key[VBI_KEY_AT_RIGHTS] |= HAS_TABLE;
    mem->key[VBI_KEY_AT_PART_SHIFT] =
        mem->region.parts ? __builtin_ctzll(mem->region.parts->step) : 0;
    vbi_store32(mem->key + tail_offset(mem->key), mem->pinned.indirect_cards);
    vbi_store64(mem->key + tail_offset(mem->key) + 4, (uintptr_t)mem->pinned.table.base);
}

/* Only the kernel knows whether it can pin the pages for writing, which windows need too. */
static int pin(vb_mem *mem)
{
    int rc = vbi_user_region_pin(&mem->pinned, &mem->region);
    if (rc != VB_EINVAL || mem->region.mapped_len || mem->rights & (VB_MEM_PUT | VB_MEM_ATOMIC))
        return rc;
    mem->region.access = (mem->region.access & ~VBI_ACCESS_WINDOWS) | VBI_ACCESS_READ_ONLY;
    return vbi_user_region_pin(&mem->pinned, &mem->region);
}

static const struct vbi_registration *registration_at(struct vbi_key_entry *entry, const void *word)
{
    vb_mem *mem = VBI_OWNER(entry, vb_mem, entry);
    return &vbi_region_part(&mem->region, word)->on[entry->atomic_card->index];
}

static int open_to_host_access(vb_mem *mem)
{
    const struct vbi_region *region = &mem->region;
    if (!mem->rights || !region->domain->has_host_access)
        return 0;
    mem->entry = (struct vbi_key_entry){.base = region->base,
                                        .len = region->len,
                                        .access = region->access,
                                        .arena_offset = vbi_region_arena_offset(region),
                                        .registration_at = registration_at};
    return vbi_key_add(&region->domain->keys, &mem->entry);
}

/* Publish @mem; or destroy it, if @rc is a failure. */
static int finish_creating(vb_mem *mem, int rc, vb_mem **out)
{
    struct vbi_domain *domain = mem->region.domain;
    if (rc < 0) {
        vbi_mem_destroy(mem);
        return rc;
    }
    pthread_mutex_lock(&domain->lock);
    mem->number = ++domain->last_region;
    vbi_append(&domain->regions, &mem->node);
    pthread_mutex_unlock(&domain->lock);
    write_key(mem);
    *out = mem;
    return 0;
}

int vbi_mem_create(struct vbi_domain *domain, void *base, size_t len, uint32_t flags, vb_mem **out)
{
    uint32_t rights = flags & ~VB_MEM_KEEP;
    vb_mem *mem = calloc(1, sizeof *mem);
    if (!mem)
        return vbi_no_memory();
    mem->rights = rights;
    mem->atomic_card = -1;
    unsigned access = access_for(domain, rights);
    mem->region = (struct vbi_region){.domain = domain, .base = base, .len = len, .access = access};
    int rc = base ? 0 : vbi_region_map(&mem->region, domain, len, access, NULL);
    if (rc == 0)
        rc = pin(mem);
    if (rc == 0)
        rc = open_to_host_access(mem);
    mem->keeps_bytes = rc == 0 && flags & VB_MEM_KEEP;
    return finish_creating(mem, rc, out);
}

/*
 * It is never in the key table, so no key makes shm or tcp touch it. It has no windows, since the
 * kernel refuses those on a dma-buf.
 */
int vbi_mem_create_on_device(struct vbi_domain *domain, const struct vbi_device_range *range,
                             uint32_t rights, vb_mem **out)
{
    vb_mem *mem = calloc(1, sizeof *mem);
    if (!mem)
        return vbi_no_memory();
    mem->rights = rights;
    mem->atomic_card = -1;
    mem->region = (struct vbi_region){.domain = domain,
                                      .len = range->len,
                                      .access = access_for(domain, rights) & ~VBI_ACCESS_WINDOWS};
    int rc = vbi_device_memory_open(domain, range, &mem->device_memory);
    if (rc == 0) {
        mem->region.device_memory = mem->device_memory;
        mem->region.base = mem->device_memory->base;
        rc = vbi_user_region_pin(&mem->pinned, &mem->region);
    }
    if (rc == 0 && range->pci_address)
        rc = vbi_device_memory_locate(mem->device_memory, domain, range->pci_address);
    if (rc == 0)
        rc = vbi_device_index_add(&domain->device_index, mem, mem->region.base, range->len);
    return finish_creating(mem, rc, out);
}

void vbi_mem_destroy(vb_mem *mem)
{
    if (mem->entry.secret)
        vbi_key_remove(&mem->region.domain->keys, &mem->entry, mem->keeps_bytes);
    if (mem->device_memory)
        vbi_device_index_remove(&mem->region.domain->device_index, mem);
    vbi_user_region_unpin(&mem->pinned);
    if (mem->keeps_bytes)
        mem->region.mapped_len = 0; /* The mapping is the program's now. */
    vbi_region_free(&mem->region);
    vbi_device_memory_close(mem->device_memory);
    free(mem);
}

int vbi_mem_fail_read_only(const void *buf)
{
    return vbi_fail(VB_EACCESS, "rights",
                    "the call would write to %p, but that region is read-only, because its memory "
                    "could not be pinned for writing; give a buffer in writable memory",
                    buf);
}

void vbi_domain_drop(struct vbi_domain *domain)
{
    if (!domain || --domain->users)
        return;
    vbi_standby_finish(domain);
    for (vb_mem *mem; (mem = VBI_TAKE(&domain->regions, vb_mem, node));)
        vbi_mem_destroy(mem);
    vbi_domain_free(domain);
}

void *vb_mem_base(const vb_mem *mem)
{
    return mem ? mem->region.base : NULL;
}

const char *vb_mem_cards(const vb_mem *mem)
{
    return mem && mem->device_memory ? mem->device_memory->nearest_cards : NULL;
}

const void *vb_mem_key(const vb_mem *mem, size_t *len)
{
    if (len)
        *len = mem ? key_length(mem->key) : 0;
    return mem ? mem->key : NULL;
}

bool vbi_domain_grants_rights(struct vbi_domain *domain)
{
    bool grants = false;
    pthread_mutex_lock(&domain->lock);
    VBI_EACH (mem, &domain->regions, vb_mem, node) {
        if ((grants = mem->rights))
            break;
    }
    pthread_mutex_unlock(&domain->lock);
    return grants;
}

/* Regions that share words must share the card too. */
static int choose_atomic_card(struct vbi_domain *domain, const vb_mem *mem, int proposed)
{
    int card = -1;
    VBI_EACH (other, &domain->regions, vb_mem, node) {
        if (other->atomic_card < 0 ||
            !vbi_region_overlaps(&other->region, mem->region.base, mem->region.len))
            continue;
        if (card >= 0 && card != other->atomic_card)
            return -1;
        card = other->atomic_card;
    }
    return card < 0 ? proposed : card;
}

static void take_atomics_from_processors(struct vbi_domain *domain, vb_mem *mem)
{
    struct vbi_device *card = domain->devices[mem->atomic_card];
    if (card->races_processors)
        vbi_key_give_atomics_to(&domain->keys, &mem->entry, card);
}

uint8_t vbi_mem_claim_atomics(struct vbi_domain *domain, uint64_t number, uint8_t proposed)
{
    uint8_t card = VBI_CARD_OF_FREED_REGION;
    pthread_mutex_lock(&domain->lock);
    VBI_EACH (mem, &domain->regions, vb_mem, node) {
        if (mem->number != number || !(mem->rights & VB_MEM_ATOMIC))
            continue;
        if (mem->atomic_card < 0)
            mem->atomic_card = choose_atomic_card(domain, mem, proposed);
        if (mem->atomic_card >= 0 && mem->entry.secret && !mem->entry.atomic_card)
            take_atomics_from_processors(domain, mem);
        card = mem->atomic_card < 0 ? VBI_CARDS_CONFLICT : mem->atomic_card;
        break;
    }
    pthread_mutex_unlock(&domain->lock);
    return card;
}

static VBI_ALWAYS_INLINE int check_head(const uint8_t *key)
{
    uint8_t shift = key[VBI_KEY_AT_PART_SHIFT];
    if (key[VBI_KEY_AT_VERSION] == KEY_VERSION && key[VBI_KEY_AT_CARDS] <= VBI_DEVICES_MAX &&
        (!shift || (shift >= PART_SHIFT_MIN && shift < 64)))
        return 0;
    return vbi_fail(VB_EINVAL, "key",
                    "these bytes are not a key of format %d (they say format %u, for %u cards); "
                    "pass what the peer's vb_mem_key() gave, whole",
                    KEY_VERSION, key[VBI_KEY_AT_VERSION], key[VBI_KEY_AT_CARDS]);
}

int vb_key_check(const void *bytes, size_t len, uint64_t *region_len)
{
    const uint8_t *key = bytes;
    if (!key)
        return vbi_null_argument("vb_key_check()");
    VBI_TRY(len >= VBI_KEY_HEAD ? check_head(key) : 0);
    if (len < VBI_KEY_HEAD || len != key_length(key))
        return vbi_fail(VB_EINVAL, "key",
                        "%zu bytes are not a whole key; send the length that vb_mem_key() gives",
                        len);
    if (region_len)
        *region_len = vbi_load64(key + VBI_KEY_AT_LENGTH);
    return 0;
}

static void read_table(const uint8_t *key, struct vbi_remote *remote)
{
    const uint8_t *tail = key + tail_offset(key);
    uint8_t shift = key[VBI_KEY_AT_PART_SHIFT];
    uint64_t first = vbi_load64(key + VBI_KEY_AT_BASE),
             last = first + vbi_load64(key + VBI_KEY_AT_LENGTH) - 1;
    remote->indirect_cards = vbi_load32(tail);
    remote->table =
        (struct vbi_rkey_table){.address = vbi_load64(tail + 4),
                                .region = vbi_load64(key + VBI_KEY_AT_NUMBER),
                                .first_part = first >> shift,
                                .part_count = shift ? (last >> shift) - (first >> shift) + 1 : 1,
                                .part_shift = shift};
}

static void read_rare_fields(const uint8_t *key, struct vbi_remote *remote)
{
    remote->is_on_device = key[VBI_KEY_AT_RIGHTS] & IS_ON_DEVICE;
    if (remote->is_on_device)
        remote->far_cards = vbi_load32(key + VBI_KEY_AT_SECRET);
    if (key[VBI_KEY_AT_RIGHTS] & HAS_TABLE)
        read_table(key, remote);
}

uint64_t vbi_key_region_len(const void *key)
{
    return vbi_load64((const uint8_t *)key + VBI_KEY_AT_LENGTH);
}

int vbi_key_locate(const void *bytes, uint32_t right, uint64_t offset, uint64_t len,
                   struct vbi_remote *remote, struct vbi_key_owner *owner)
{
    static const char *const flag_names[] = {[VB_MEM_GET >> RIGHTS_SHIFT] = "VB_MEM_GET",
                                             [VB_MEM_PUT >> RIGHTS_SHIFT] = "VB_MEM_PUT",
                                             [VB_MEM_ATOMIC >> RIGHTS_SHIFT] = "VB_MEM_ATOMIC"};
    const uint8_t *key = bytes;
    VBI_TRY(check_head(key));
    if (!(key[VBI_KEY_AT_RIGHTS] & right >> RIGHTS_SHIFT))
        return vbi_fail(VB_EACCESS, "rights",
                        "the key does not allow this; its owner must register the region with %s",
                        flag_names[right >> RIGHTS_SHIFT]);
    uint64_t region_len = vbi_load64(key + VBI_KEY_AT_LENGTH);
    if (offset > region_len || len > region_len - offset)
        return vbi_fail(VB_ERANGE, "bounds",
                        "%" PRIu64 " bytes at offset %" PRIu64 " do not fit: the region is %" PRIu64
                        " bytes",
                        len, offset, region_len);
    *owner = (struct vbi_key_owner){vbi_load64(key + VBI_KEY_AT_DOMAIN),
                                    vbi_load64(key + VBI_KEY_AT_NUMBER)};
    remote->address = vbi_load64(key + VBI_KEY_AT_BASE) + offset;
    remote->secret = vbi_key_secret(key);
    remote->by_card[0] = 0;
    remote->key_count = key[VBI_KEY_AT_CARDS];
    for (unsigned i = 0; i < remote->key_count; i++)
        remote->by_card[i] = vbi_load32(key + VBI_KEY_HEAD + 4 * i);
    remote->is_relaxed = key[VBI_KEY_AT_RIGHTS] & IS_RELAXED;
    remote->is_on_device = false;
    remote->indirect_cards = remote->far_cards = 0;
    if (VBI_UNLIKELY(key[VBI_KEY_AT_RIGHTS] & (IS_ON_DEVICE | HAS_TABLE)))
        read_rare_fields(key, remote);
    return 0;
}
