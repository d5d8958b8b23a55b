/* A key from a peer, and an access through it:  offset (8)  length (8)  key */
#include "fuzz.h"

#include "base/wire.h"
#include "protocol/memory.h"

static void try_access(const uint8_t *key, size_t key_len, uint64_t region_len, uint32_t right,
                       uint64_t offset, uint64_t len)
{
    struct vbi_remote start, remote;
    struct vbi_key_owner owner;
    uint64_t end;
    int rights = vbi_key_locate(key, right, 0, 0, &start, &owner);
    int rc = vbi_key_locate(key, right, offset, len, &remote, &owner);
    if (rights < 0) {
        CHECK(rc == VB_EACCESS && failed_as(rc, "rights"));
    } else if (__builtin_add_overflow(offset, len, &end) || end > region_len) {
        CHECK(rc == VB_ERANGE && failed_as(rc, "bounds"));
    } else {
        CHECK(rc == 0 && remote.address - start.address == offset);
        size_t keys_end = VBI_KEY_HEAD + 4 * (size_t)remote.key_count;
        CHECK(remote.secret && keys_end + VBI_KEY_TAIL == key_len);
        CHECK(!remote.key_count ||
              remote.by_card[remote.key_count - 1] == vbi_load32(key + keys_end - 4));
        CHECK(!remote.indirect_cards || remote.table.part_shift < 64);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t len)
{
    struct vbi_wire in = vbi_reader(bytes, len);
    uint64_t offset = vbi_get_number(&in, 8), access_len = vbi_get_number(&in, 8), region_len;
    size_t key_len = (size_t)(in.end - in.at);
    int rc = vb_key_check(in.at, key_len, &region_len);
    if (rc < 0) {
        CHECK(rc == VB_EINVAL && failed_as(rc, "key") && is_plain(vb_error()));
        return 0;
    }
    CHECK(key_len <= VB_KEY_MAX && vb_key_check(in.at, key_len - 1, NULL) < 0);
    for (uint32_t right = VB_MEM_GET; right <= VB_MEM_ATOMIC; right *= 2)
        try_access(in.at, key_len, region_len, right, offset, access_len);
    return 0;
}
