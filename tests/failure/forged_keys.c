/* A peer that forges a key gets past the library's checks, and the card still refuses it. */
#include "support/support.h"

#include "base/wire.h"
#include "protocol/memory.h"

enum {
    AT_RIGHTS = 1,
    IS_ON_DEVICE = 0x20, /* a bit of that byte, with which the sender itself would refuse */
    AT_BASE = 12,
    AT_LENGTH = 20,
    PAGE = 4096,
    OFFERED = 64 * PAGE /* enough to be sent with no copy */
};

/* The middle of its bytes is registered, and shares a page with each neighbour. */
static struct owner {
    struct pair pair;
    vb_mem *mem;
    uint8_t key[VB_KEY_MAX];
    _Alignas(PAGE) uint8_t bytes[PAGE + OFFERED];
} owner;

static uint8_t *const middle = owner.bytes + PAGE / 2;

static void offer(uint32_t rights, const vb_options *options)
{
    size_t len;
    pair_connect_with(&owner.pair, (struct pair_options){.context = options});
    fill(owner.bytes, sizeof owner.bytes, 1);
    OK(vb_mem_register(owner.pair.server.ctx, middle, OFFERED, VB_MEM_OPTIONS(.flags = rights),
                       &owner.mem));
    const void *key = vb_mem_key(owner.mem, &len);
    memcpy(owner.key, key, len);
    owner.key[AT_RIGHTS] = UINT8_MAX & ~IS_ON_DEVICE;
    vbi_store64(owner.key + AT_BASE, (uintptr_t)owner.bytes);
    vbi_store64(owner.key + AT_LENGTH, sizeof owner.bytes);
}

static void expect_refused(uint32_t access, const uint8_t *place)
{
    vb_ep *ep = owner.pair.client.ep;
    uint64_t word = 0, offset = place - owner.bytes;
    int rc = access == VB_MEM_GET   ? vb_get(ep, &word, sizeof word, owner.key, offset, NULL)
             : access == VB_MEM_PUT ? vb_put(ep, &word, sizeof word, owner.key, offset, NULL)
                                    : vb_fetch_add(ep, 1, &word, owner.key, offset, NULL);
    FAILS(rc ? rc : vb_flush(ep, NULL), VB_EACCESS);
    CHECK_CONTAINS(vb_error(), "refused access");
    CHECK_EQ(word, 0);
    verify(owner.bytes, sizeof owner.bytes, 1);
    vb_close(owner.pair.client.ctx);
    vb_close(owner.pair.server.ctx);
}

TEST(no_byte_beside_a_region_is_reached)
{
    for (uint32_t access = VB_MEM_GET; access <= VB_MEM_ATOMIC; access *= 2) {
        offer(MEM_ALL, NULL);
        expect_refused(access, middle - 8);
        offer(MEM_ALL, NULL);
        expect_refused(access, middle + OFFERED);
    }
}

TEST(no_right_is_had_that_the_owner_withheld)
{
    for (uint32_t access = VB_MEM_GET; access <= VB_MEM_ATOMIC; access *= 2) {
        offer(MEM_ALL & ~access, NULL);
        expect_refused(access, middle);
    }
}

TEST(a_region_is_out_of_reach_once_it_is_freed)
{
    for (uint32_t access = VB_MEM_GET; access <= VB_MEM_ATOMIC; access *= 2) {
        uint64_t word;
        offer(MEM_ALL, NULL);
        OK(vb_get(owner.pair.client.ep, &word, sizeof word, owner.key, PAGE, NULL));
        OK(vb_mem_free(owner.mem));
        expect_refused(access, middle);
    }
}

TEST(a_region_without_rights_is_closed_even_to_its_true_rkey)
{
    offer(0, NULL);
    vbi_store32(owner.key + VBI_KEY_HEAD, owner.mem->region.on[0].rkey);
    expect_refused(VB_MEM_GET, middle);
}
