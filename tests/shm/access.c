/* A peer that writes to a region by itself must lose that power when its access ends. */
#include "support/support.h"

#include <signal.h>

#define BYTES (4 * MIB)

ROLE(writer)
{
    uint8_t key[VB_KEY_MAX];
    struct end end = serve(NULL);
    void *bytes = filled(BYTES, 1);
    recv_key(end.ep, key);
    OK(vb_put(end.ep, bytes, BYTES, key, 0, NULL));
    OK(vb_flush(end.ep, NULL));
    peer_send(parent, 0);
    int rc;
    while ((rc = vb_put(end.ep, bytes, BYTES, key, 0, NULL)) == 0)
        continue;
    CHECK_EQ(rc, VB_EPEER);
    vb_close(end.ctx);
    free(bytes);
}

static void abort_during_puts(bool suspends)
{
    struct peer *peer = peer_start(writer);
    struct end end = dial(peer, NULL);
    struct region region = region_alloc(end.ctx, BYTES, VB_MEM_PUT);
    send_key(end.ep, region.mem);
    peer_recv(peer);
    sleep_ms(2);
    if (suspends) /* It spends nearly all its time in the copy. */
        peer_suspend(peer);
    vb_ep_close(end.ep, VB_OP(.flags = VB_ABORT));
    fill(region.bytes, BYTES, 2);
    if (suspends) /* At any other time it could undo the stop that LeakSanitizer waits for. */
        peer_signal(peer, SIGCONT);
    peer_join(peer);
    verify(region.bytes, BYTES, 2);
    vb_close(end.ctx);
}

TEST(a_peer_that_was_suspended_in_a_put_writes_nothing_after_an_abort)
{
    for (int i = 0; i < 3; i++)
        abort_during_puts(true);
}

TEST(a_running_peer_writes_nothing_after_an_abort)
{
    for (int i = 0; i < 3; i++)
        abort_during_puts(false);
}

/* The first operation on a region earns the grant by which later ones go without its owner. */
static void connect_with_grant(struct pair *pair, struct region *region, uint8_t key[VB_KEY_MAX],
                               uint32_t rights)
{
    size_t key_len;
    uint64_t word;
    pair_connect(pair);
    *region = region_alloc(pair->server.ctx, 4096, rights);
    vb_mem_key(region->mem, &key_len);
    memcpy(key, region->key, key_len);
    OK(vb_get(pair->client.ep, &word, sizeof word, key, 0, NULL));
}

static int try_operation(vb_ep *ep, uint32_t right, const void *key, uint64_t offset)
{
    uint64_t word = 1;
    int rc = right == VB_MEM_PUT   ? vb_put(ep, &word, sizeof word, key, offset, NULL)
             : right == VB_MEM_GET ? vb_get(ep, &word, sizeof word, key, offset, NULL)
                                   : vb_fetch_add(ep, 1, NULL, key, offset, NULL);
    return rc < 0 ? rc : vb_flush(ep, NULL);
}

TEST(a_grant_ends_with_its_region_and_others_are_renewed)
{
    static const uint32_t rights[] = {VB_MEM_PUT, VB_MEM_GET, VB_MEM_ATOMIC};
    for (size_t i = 0; i < COUNT(rights); i++) {
        struct pair pair;
        struct region freed;
        uint8_t key[VB_KEY_MAX];
        connect_with_grant(&pair, &freed, key, MEM_ALL);
        struct region kept = region_alloc(pair.server.ctx, 4096, MEM_ALL);
        OK(try_operation(pair.client.ep, rights[i], kept.key, 0));
        OK(vb_mem_free(freed.mem));
        OK(try_operation(pair.client.ep, rights[i], kept.key, 0));
        FAILS(try_operation(pair.client.ep, rights[i], key, 0), VB_EACCESS);
        vb_close(pair.client.ctx);
        vb_close(pair.server.ctx);
    }
}

TEST(a_grant_gives_no_more_than_the_regions_rights_and_bounds)
{
    enum {
        AT_RIGHTS = 1,
        AT_LENGTH = 20
    };
    static const struct {
        uint32_t right;
        uint64_t offset;
    } tries[] = {{VB_MEM_PUT, 0}, {VB_MEM_ATOMIC, 0}, {VB_MEM_GET, 4092}};
    for (size_t i = 0; i < COUNT(tries); i++) {
        struct pair pair;
        struct region region;
        uint8_t key[VB_KEY_MAX];
        connect_with_grant(&pair, &region, key, VB_MEM_GET);
        key[AT_RIGHTS] |= MEM_ALL >> 8;
        key[AT_LENGTH + 2] = 1;
        FAILS(try_operation(pair.client.ep, tries[i].right, key, tries[i].offset), VB_EACCESS);
        CHECK_STR(vb_error_id(), "stale-key");
        CHECK_EQ(region.bytes[0], 0);
        vb_close(pair.client.ctx);
        vb_close(pair.server.ctx);
    }
}

TEST(more_regions_are_used_than_a_peer_keeps_mapped)
{
    enum {
        REGIONS = 1500
    };
    struct pair pair;
    pair_connect(&pair);
    struct region *regions = allocate(REGIONS * sizeof *regions);
    for (int i = 0; i < REGIONS; i++)
        regions[i] = region_alloc(pair.server.ctx, 8, VB_MEM_ATOMIC);
    int mappings = mapping_count();
    for (int i = 0; i < 3 * REGIONS; i++)
        OK(vb_fetch_add(pair.client.ep, i % REGIONS, NULL, regions[i % REGIONS].key, 0, NULL));
    for (int i = 0; i < REGIONS; i++)
        CHECK_EQ(*(uint64_t *)(void *)regions[i].bytes, 3LL * i);
    CHECK_RANGE(mapping_count() - mappings, 0, 1100);
    free(regions);
    pair_close(&pair);
}
