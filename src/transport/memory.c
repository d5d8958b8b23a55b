#include "transport/memory.h"

#include "base/log.h"
#include "base/settings.h"
#include "base/wire.h"

#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    KEY_VERSION = 1,
    AT_VERSION = 0,
    AT_RIGHTS = 1,
    AT_CARDS = 2,
    AT_DOMAIN = 4,
    AT_BASE = 12,
    AT_LENGTH = 20,
    RIGHTS_SHIFT = 8, /* from the VB_MEM_ flags to the bits of a key */
};
_Static_assert(sizeof((vb_mem *)0)->key <= VB_KEY_MAX, "VB_KEY_MAX is a promise");

static int access_for(uint32_t rights)
{
    return IBV_ACCESS_LOCAL_WRITE | (rights & VB_MEM_GET ? IBV_ACCESS_REMOTE_READ : 0) |
           (rights & VB_MEM_PUT ? IBV_ACCESS_REMOTE_WRITE : 0) |
           (rights & VB_MEM_ATOMIC ? IBV_ACCESS_REMOTE_ATOMIC : 0);
}

static void write_key(vb_mem *mem)
{
    const struct vbi_domain *domain = mem->plain.domain;
    mem->key[AT_VERSION] = KEY_VERSION;
    mem->key[AT_RIGHTS] = mem->rights >> RIGHTS_SHIFT;
    mem->key[AT_CARDS] = domain->device_count;
    vbi_store64(mem->key + AT_DOMAIN, domain->id);
    vbi_store64(mem->key + AT_BASE, (uintptr_t)mem->plain.base);
    vbi_store64(mem->key + AT_LENGTH, mem->plain.len);
    for (unsigned i = 0; i < domain->device_count && mem->rights; i++)
        vbi_store32(mem->key + VBI_KEY_HEAD + 4 * i, mem->plain.mrs[i]->rkey);
}

int vbi_mem_create(struct vbi_domain *domain, void *base, size_t len, uint32_t rights, vb_mem **out)
{
    vb_mem *mem = calloc(1, sizeof *mem);
    if (!mem)
        return vbi_no_memory();
    mem->rights = rights;
    mem->plain = (struct vbi_region){
        .domain = domain, .base = base, .len = len, .access = access_for(rights)};
    int rc = base ? 0 : vbi_region_map(&mem->plain, domain, len, access_for(rights));
    if (rc == 0)
        rc = vbi_region_pin_all(&mem->plain);
    if (rc < 0) {
        vbi_mem_destroy(mem);
        return rc;
    }
    write_key(mem);
    pthread_mutex_lock(&domain->lock);
    vbi_append(&domain->regions, &mem->node);
    pthread_mutex_unlock(&domain->lock);
    *out = mem;
    return 0;
}

void vbi_mem_destroy(vb_mem *mem)
{
    vbi_region_free(&mem->wide);
    vbi_region_free(&mem->plain);
    free(mem);
}

int vb_mem_free(vb_mem *mem)
{
    if (!mem)
        return 0;
    /* The pages are shared with the parent, which would find them zeroed. */
    if (mem->plain.domain->pid != getpid())
        return vbi_fail(VB_EINVAL, "fork",
                        "vb_mem_free() was called in a child on a region from before fork(); that "
                        "stays the parent's");
    if (mem->users)
        return vbi_fail(VB_EBUSY, "memory-in-use",
                        "%u operations are using the region; wait for their events or vb_flush()",
                        mem->users);
    struct vbi_domain *domain = mem->plain.domain;
    pthread_mutex_lock(&domain->lock);
    vbi_unlist(&mem->node);
    pthread_mutex_unlock(&domain->lock);
    vbi_mem_destroy(mem);
    return 0;
}

void *vb_mem_base(const vb_mem *mem)
{
    return mem ? mem->plain.base : NULL;
}

const void *vb_mem_key(const vb_mem *mem, size_t *len)
{
    if (len)
        *len = mem ? VBI_KEY_HEAD + 4 * (size_t)mem->key[AT_CARDS] : 0;
    return mem ? mem->key : NULL;
}

/* Nobody else relies on the old registration, so it need not be charged twice. */
static struct vbi_region *replace_plain(vb_mem *mem, int access)
{
    vbi_region_unpin(&mem->plain);
    mem->plain.access |= access;
    return vbi_region_pin_all(&mem->plain) == 0 ? &mem->plain : NULL;
}

static void pin_wide(vb_mem *mem, int access)
{
    const struct vbi_region *plain = &mem->plain;
    pthread_mutex_lock(&plain->domain->lock);
    if (!mem->wide_access) {
        mem->wide = (struct vbi_region){.domain = plain->domain,
                                        .base = plain->base,
                                        .len = plain->len,
                                        .access = IBV_ACCESS_LOCAL_WRITE | access};
        int rc = vbi_region_pin_all(&mem->wide);
        if (rc < 0) {
            vbi_log("transfers of a region will be copied: %s", vb_error());
            vbi_region_unpin(&mem->wide);
        }
        mem->wide_access = rc < 0 ? -1 : mem->wide.access;
    }
    pthread_mutex_unlock(&plain->domain->lock);
}

struct vbi_region *vbi_mem_allowing(vb_mem *mem, int access)
{
    if ((mem->plain.access & access) == access)
        return vbi_region_pin_all(&mem->plain) == 0 ? &mem->plain : NULL;
    if (!mem->wide_access && !mem->rights && mem->users == 1 && mem->plain.domain->users == 1)
        return replace_plain(mem, access);
    if (!mem->wide_access)
        pin_wide(mem, access);
    int granted = mem->wide_access;
    return granted > 0 && (granted & access) == access ? &mem->wide : NULL;
}

static int check_head(const uint8_t *key)
{
    if (key[AT_VERSION] == KEY_VERSION && key[AT_CARDS] && key[AT_CARDS] <= VBI_DEVICES_MAX)
        return 0;
    return vbi_fail(VB_EINVAL, "key",
                    "these bytes are not a key of format %d (they say format %u, for %u cards); "
                    "pass what the peer's vb_mem_key() gave, whole",
                    KEY_VERSION, key[AT_VERSION], key[AT_CARDS]);
}

int vb_key_check(const void *bytes, size_t len, uint64_t *region_len)
{
    const uint8_t *key = bytes;
    if (!key)
        return vbi_null_argument("vb_key_check()");
    int rc = len >= VBI_KEY_HEAD ? check_head(key) : 0;
    if (rc < 0)
        return rc;
    if (len < VBI_KEY_HEAD || len != VBI_KEY_HEAD + 4 * (size_t)key[AT_CARDS])
        return vbi_fail(VB_EINVAL, "key",
                        "%zu bytes are not a whole key; send the length that vb_mem_key() gives",
                        len);
    if (region_len)
        *region_len = vbi_load64(key + AT_LENGTH);
    return 0;
}

int vbi_key_locate(const void *bytes, uint32_t right, uint64_t offset, uint64_t len,
                   struct vbi_remote *remote, uint64_t *domain_id)
{
    static const char *const flag_names[] = {[VB_MEM_GET >> RIGHTS_SHIFT] = "VB_MEM_GET",
                                             [VB_MEM_PUT >> RIGHTS_SHIFT] = "VB_MEM_PUT",
                                             [VB_MEM_ATOMIC >> RIGHTS_SHIFT] = "VB_MEM_ATOMIC"};
    const uint8_t *key = bytes;
    int rc = check_head(key);
    if (rc < 0)
        return rc;
    if (!(key[AT_RIGHTS] & right >> RIGHTS_SHIFT))
        return vbi_fail(VB_EACCESS, "rights",
                        "the key does not allow this; its owner must register the region with %s",
                        flag_names[right >> RIGHTS_SHIFT]);
    uint64_t region_len = vbi_load64(key + AT_LENGTH);
    if (offset > region_len || len > region_len - offset)
        return vbi_fail(VB_ERANGE, "bounds",
                        "%" PRIu64 " bytes at offset %" PRIu64 " do not fit: the region is %" PRIu64
                        " bytes",
                        len, offset, region_len);
    *domain_id = vbi_load64(key + AT_DOMAIN);
    remote->address = vbi_load64(key + AT_BASE) + offset;
    remote->card_count = key[AT_CARDS];
    for (unsigned i = 0; i < remote->card_count; i++)
        remote->rkeys[i] = vbi_load32(key + VBI_KEY_HEAD + 4 * i);
    return 0;
}
