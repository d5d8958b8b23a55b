/* VB_MEM_KEEP: the bytes outlast the region, and peers no longer reach them. */
#include "support/support.h"

#include <sys/mman.h>

enum {
    LEN = 3 * 4096 + 5
};

static struct pair pair;

static void give_back(void *bytes)
{
    OK(madvise(bytes, LEN, MADV_REMOVE));
    OK(munmap(bytes, LEN));
}

TEST(a_peer_that_has_written_cannot_write_again_once_the_region_is_gone)
{
    for (int closes = 0; closes < 2; closes++) {
        uint8_t key[VB_KEY_MAX], data[LEN];
        pair_connect(&pair);
        struct region region = region_alloc(pair.server.ctx, LEN, MEM_ALL | VB_MEM_KEEP);
        send_key(pair.server.ep, region.mem);
        recv_key(pair.client.ep, key);
        for (int tag = 1; tag <= 3; tag++) { /* Over shm, the later ones go straight there. */
            fill(data, LEN, tag);
            OK(vb_put(pair.client.ep, data, LEN, key, 0, NULL));
            OK(vb_flush(pair.client.ep, NULL));
        }
        OK(closes ? vb_close(pair.server.ctx) : vb_mem_free(region.mem));
        fill(data, LEN, 4);
        CHECK(vb_put(pair.client.ep, data, LEN, key, 0, NULL) < 0 ||
              vb_flush(pair.client.ep, NULL) < 0);
        vb_close(pair.client.ctx);
        if (!closes)
            vb_close(pair.server.ctx);
        verify(region.bytes, LEN, 3);
        fill(region.bytes, LEN, 5);
        give_back(region.bytes);
    }
}

TEST(later_regions_share_nothing_with_kept_bytes)
{
    vb_ctx *ctx;
    OK(vb_open(NULL, &ctx));
    struct region kept = region_alloc(ctx, LEN, VB_MEM_KEEP);
    fill(kept.bytes, LEN, 1);
    OK(vb_mem_free(kept.mem));
    struct region later = region_alloc(ctx, LEN, 0);
    fill(later.bytes, LEN, 2);
    verify(kept.bytes, LEN, 1);
    give_back(kept.bytes);
    verify(later.bytes, LEN, 2);
    FAILS(vb_mem_register(ctx, &pair, 8, VB_MEM_OPTIONS(.flags = VB_MEM_KEEP), &later.mem),
          VB_EINVAL);
    OK(vb_close(ctx));
}
