/* Puts that fit inline, which take the fast path in runs. */
#include "support/support.h"

enum {
    WORDS = 3000, /* more than any send queue holds */
    BYTES = 64 * KIB
};

static struct pair pair;
static struct region remote;

static vb_ep *prepare(void)
{
    pair_connect(&pair);
    remote = region_alloc(pair.server.ctx, BYTES, VB_MEM_PUT);
    return pair.client.ep;
}

static void put_words(const void *key, uint64_t count, uint64_t added, const vb_op *op)
{
    for (uint64_t i = 0, word; i < count; i++) {
        word = i + added;
        OK(vb_put(pair.client.ep, &word, sizeof word, key, i * sizeof word, op));
    }
}

static void expect_words(const struct region *region, uint64_t count, uint64_t added)
{
    for (uint64_t i = 0; i < count; i++)
        CHECK_EQ(((const uint64_t *)(const void *)region->bytes)[i], i + added);
}

TEST(thousands_of_words_arrive_before_the_message_that_follows_them)
{
    vb_ep *ep = prepare();
    put_words(remote.key, WORDS, 1, NULL);
    send_tagged(ep, 8, 1);
    recv_tagged(pair.server.ep, 8, 1);
    expect_words(&remote, WORDS, 1);
    CHECK_EQ(info_of(ep)->bytes_sent, 8 * WORDS + 8);
    pair_close(&pair);
}

TEST(short_puts_of_each_length_arrive_in_every_form)
{
    static const uint32_t forms[] = {0, VB_ASYNC, VB_ASYNC | VB_QUIET, VB_ASYNC | VB_MORE,
                                     VB_ASYNC | VB_QUIET | VB_MORE};
    vb_ep *ep = prepare();
    struct region local = region_alloc(pair.client.ctx, BYTES, 0);
    for (size_t form = 0; form < COUNT(forms); form++) {
        size_t at = 0, count = 0;
        fill(local.bytes, BYTES, form);
        for (size_t len = 1; len < 230; len += len < 20 ? 1 : 7) {
            for (size_t each = 0; each < 4; each++, count++) {
                size_t run = each ? 8 : len;
                OK(vb_put(ep, local.bytes + at, run, remote.key, at,
                          VB_OP(.flags = forms[form], .user = local.bytes + count,
                                .mem = len % 2 ? local.mem : NULL)));
                at += run;
            }
        }
        OK(vb_flush(ep, NULL));
        CHECK(memcmp(remote.bytes, local.bytes, at) == 0);
        bool seen[BYTES / 64] = {0};
        for (size_t i = 0; i < count && (forms[form] & ~VB_MORE) == VB_ASYNC; i++) {
            size_t index = (uint8_t *)AWAIT(&pair.client, VB_EV_DONE).user - local.bytes;
            CHECK(index < count && !seen[index]);
            seen[index] = true;
        }
    }
    expect_no_event(&pair.client);
    pair_close(&pair);
}

/* Each refusal comes in the middle of a run that the same bytes in the same place have opened. */
TEST(a_put_in_a_run_is_checked_against_its_own_key)
{
    vb_ep *ep = prepare();
    struct region other = region_alloc(pair.server.ctx, 512, VB_MEM_PUT);
    struct region closed = region_alloc(pair.server.ctx, BYTES, VB_MEM_GET);
    struct region own = region_alloc(pair.client.ctx, BYTES, VB_MEM_PUT);
    const struct {
        const vb_mem *mem;
        uint64_t offset;
        int code;
    } cases[] = {{remote.mem, BYTES - 7, VB_ERANGE},
                 {remote.mem, UINT64_MAX - 3, VB_ERANGE},
                 {other.mem, 512, VB_ERANGE},
                 {closed.mem, 0, VB_EACCESS},
                 {own.mem, 0, VB_EACCESS},
                 {remote.mem, BYTES - 8, 0},
                 {other.mem, 8, 0}};
    uint8_t key[VB_KEY_MAX];
    size_t len;
    vb_mem_key(remote.mem, &len);
    for (size_t i = 0; i < COUNT(cases); i++) {
        memcpy(key, remote.key, len);
        put_words(key, i ? 20 : 1000, 0, NULL);
        memcpy(key, vb_mem_key(cases[i].mem, NULL), len);
        CHECK_EQ(vb_put(ep, "12345678", 8, key, cases[i].offset, NULL), cases[i].code);
    }
    put_words(remote.key, 20, 0, NULL);
    FAILS(vb_put(ep, NULL, 8, remote.key, 0, NULL), VB_EINVAL);
    FAILS(vb_put(ep, "12345678", 8, NULL, 0, NULL), VB_EINVAL);
    FAILS(vb_put(ep, "12345678", 8, remote.key, 0, VB_OP(.mem = own.mem)), VB_ERANGE);
    FAILS(vb_put(ep, "12345678", 8, remote.key, 0, VB_OP(.flags = VB_QUIET)), VB_EINVAL);
    OK(vb_flush(ep, NULL));
    expect_words(&remote, 1000, 0);
    CHECK(memcmp(remote.bytes + BYTES - 8, "12345678", 8) == 0);
    CHECK(memcmp(other.bytes + 8, "12345678", 8) == 0);
    pair_close(&pair);
}
