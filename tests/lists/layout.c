#include "layout.h"

struct layout shuffled(uint8_t *local, size_t bytes, size_t shortest, size_t longest)
{
    uint64_t state = test_seed() + longest, offset = 0;
    struct layout layout = {allocate((bytes / shortest + 1) * sizeof(vb_piece)), 0, bytes};
    for (size_t at = 0, len; at < bytes; at += len) {
        len = shortest + draw(&state) % (longest - shortest + 1);
        len = len < bytes - at ? len : bytes - at;
        size_t place = draw(&state) % (layout.count + 1);
        layout.pieces[layout.count++] = layout.pieces[place];
        layout.pieces[place] = (vb_piece){.local = local + at, .len = len};
    }
    for (size_t i = 0; i < layout.count; i++) {
        layout.pieces[i].offset = offset;
        offset += layout.pieces[i].len;
    }
    return layout;
}

void expect_equal(const struct layout *layout, const uint8_t *remote)
{
    for (const vb_piece *piece = layout->pieces; piece < layout->pieces + layout->count; piece++)
        if (memcmp(piece->local, remote + piece->offset, piece->len) != 0)
            FAIL("piece %td of %zu differs", piece - layout->pieces, layout->count);
}
