/* What messages and cells hold. */
#ifndef MODEL_BYTES_H
#define MODEL_BYTES_H

#include "model.h"
#include "random.h"

/* A byte that depends on @tag and on its place, so that a stale or misplaced piece shows. */
static inline uint8_t pattern(uint64_t tag, size_t at)
{
    uint64_t value = (tag << 20 | at) * GOLDEN_RATIO;
    return (value ^ value >> 32) * GOLDEN_RATIO >> 56;
}

static inline uint8_t message_byte(const struct side *sender, unsigned number, size_t at)
{
    return pattern((uint64_t)(sender->id + 1) * LOG_MAX + number, at);
}

/* Each byte tells its version, modulo 256, so a read that meets a write can be checked too. */
static inline uint8_t cell_byte(int rank, unsigned cell, unsigned version, size_t at)
{
    return pattern(rank * CELLS + cell, at) + version;
}

#endif
