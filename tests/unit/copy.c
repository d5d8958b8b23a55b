/* vbi_copy() has special cases for some lengths and offsets. Each must act as memcpy() does. */
#include "base/copy.h"
#include "base/util.h"
#include "harness/harness.h"

enum {
    PAGE = 4096,
    ROOM = 4 * PAGE
};

TEST(a_copy_changes_exactly_its_target)
{
    static const size_t lengths[] = {0, 1, 7, 8, 9, 16, 17, 2047, 2048, 2049, 2112, 8191, 8192};
    static _Alignas(PAGE) uint8_t from[ROOM], to[ROOM], expected[ROOM];
    for (unsigned i = 0; i < ROOM; i++)
        from[i] = vbi_hash(1, &i, sizeof i);
    for (size_t i = 0; i < VBI_COUNT(lengths); i++)
        for (size_t offset = 0; offset < 80; offset++) {
            memset(to, 0, ROOM);
            memset(expected, 0, ROOM);
            memcpy(expected + offset, from + 16, lengths[i]);
            vbi_copy(to + offset, from + 16, lengths[i]);
            CHECK_MEM(to, expected, ROOM);
        }
}
