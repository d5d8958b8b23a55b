/* The region that a rank opens to the others, and its own reads and writes there. */
#include "rank.h"

#include <string.h>
#include <sys/mman.h>

struct exposed exposed;

/* Inline, copied, and striped over rails. */
size_t cell_len(unsigned cell)
{
    static const size_t lens[] = {8, 8, 24, 64, 200, 3000, 20000, BYTES_MAX};
    return lens[cell % COUNT(lens)];
}

uint64_t word_offset(unsigned word)
{
    return (1 + word) * sizeof(uint64_t);
}

uint64_t cell_offset(unsigned cell)
{
    uint64_t offset = word_offset(WORDS);
    while (cell)
        offset += cell_len(--cell);
    return offset;
}

/* memcpy() may store a byte twice, and the second time could be after a peer's next put. */
__attribute__((no_sanitize("thread"))) static void write_cell(unsigned cell, unsigned version)
{
    volatile uint8_t *bytes = exposed.base + cell_offset(cell);
    for (size_t at = 0, len = cell_len(cell); at < len; at++)
        bytes[at] = cell_byte(self.rank, cell, version, at);
}

/* A put may be arriving meanwhile, which the model allows for. */
__attribute__((no_sanitize("thread"))) static void read_cell(unsigned cell)
{
    static uint8_t copy[BYTES_MAX];
    const volatile uint8_t *bytes = exposed.base + cell_offset(cell);
    unsigned floor = model->ranks[self.rank].cells[cell].arrived;
    size_t len = cell_len(cell);
    for (size_t at = 0; at < len; at++)
        copy[at] = bytes[at];
    model_cell_read(self.rank, cell, floor, copy, len);
}

void cells_start(void)
{
    const vb_mem_options *rights = VB_MEM_OPTIONS(.flags = VB_MEM_GET | VB_MEM_PUT | VB_MEM_ATOMIC);
    exposed.len = cell_offset(CELLS);
    exposed.is_allocated = one_in(2);
    if (exposed.is_allocated) {
        NEED(vb_mem_alloc(self.ctx, exposed.len, rights, &exposed.mem) == 0);
    } else {
        void *base =
            mmap(NULL, exposed.len, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        NEED(base != MAP_FAILED);
        NEED(vb_mem_register(self.ctx, base, exposed.len, rights, &exposed.mem) == 0);
    }
    exposed.base = vb_mem_base(exposed.mem);
    memcpy(exposed.base, &(uint64_t){GOLDEN_RATIO}, sizeof(uint64_t));
    for (unsigned cell = 0; cell < CELLS; cell++)
        write_cell(cell, 0);

    size_t key_len;
    uint64_t len;
    const void *key = vb_mem_key(exposed.mem, &key_len);
    NEED(vb_key_check(key, key_len, &len) == 0 && len == exposed.len);
    memcpy(run->ranks[self.rank].key, key, key_len);
}

/* Long cells take time, so they are read when a write is known to have arrived, and at random. */
void cells_read(bool all)
{
    for (unsigned cell = 0; cell < CELLS; cell++) {
        const struct cell *state = &model->ranks[self.rank].cells[cell];
        if (all || cell_len(cell) < 256 || state->seen != state->arrived ||
            one_in(state->seen == state->begun ? 256 : 16))
            read_cell(cell);
    }
}

void cell_overwrite(void)
{
    unsigned cell = pick(CELLS);
    read_cell(cell);
    unsigned version = model_cell_claim(self.rank, cell);
    if (!version)
        return;
    note("cell %d.%u, the owner has read version %u, and writes %u", self.rank, cell, version - 1,
         version);
    model->ranks[self.rank].cells[cell].owners = version;
    write_cell(cell, version);
    read_cell(cell);
}
