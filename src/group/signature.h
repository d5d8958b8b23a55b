/*
 * What all ranks must agree on in a collective call. It heads every message of that call:
 *
 *   number (4)  kind (1)  operands (1)  root (2)  length (8)
 */
#pragma once

#include "base/wire.h"

enum vbi_call_kind {
    VBI_CALL_NONE,
    VBI_CALL_BARRIER,
    VBI_CALL_BROADCAST,
    VBI_CALL_SCATTER,
    VBI_CALL_GATHER,
    VBI_CALL_ALL_GATHER,
    VBI_CALL_ALL_TO_ALL,
    VBI_CALL_VARYING, /* the length is that of the piece at hand */
    VBI_CALL_ALL_REDUCE,
    VBI_CALL_REDUCE,
    VBI_CALL_REDUCE_SCATTER,
    VBI_CALL_SPLIT,
    VBI_CALL_KINDS
};

enum {
    VBI_SIGNATURE_BYTES = 16,
    VBI_SIGNATURE_TEXT_MAX = 128
};

struct vbi_signature {
    uint32_t number; /* of the call in its group, from 1 */
    uint8_t kind;
    uint8_t operands; /* of a reduction, from vbi_operands(); else 0 */
    uint16_t root;
    uint64_t len;
};

/* Each is below 16. */
static inline uint8_t vbi_operands(unsigned type, unsigned reduction)
{
    return (uint8_t)(type << 4 | reduction);
}

static inline void vbi_signature_store(uint8_t *bytes, const struct vbi_signature *call)
{
    vbi_store32(bytes, call->number);
    vbi_store32(bytes + 4, call->kind | (uint32_t)call->operands << 8 | (uint32_t)call->root << 16);
    vbi_store64(bytes + 8, call->len);
}

static inline struct vbi_signature vbi_signature_load(const uint8_t *bytes)
{
    uint32_t word = vbi_load32(bytes + 4);
    return (struct vbi_signature){vbi_load32(bytes), (uint8_t)word, (uint8_t)(word >> 8),
                                  word >> 16, vbi_load64(bytes + 8)};
}

static inline bool vbi_signatures_match(const struct vbi_signature *a,
                                        const struct vbi_signature *b)
{
    return a->number == b->number && a->kind == b->kind && a->operands == b->operands &&
           a->root == b->root && a->len == b->len;
}

/* Such as "vb_gather()". @kind may be a peer's, and so anything. */
const char *vbi_call_name(unsigned kind);

/* Such as "call 7, vb_gather() of 8 bytes with root 0". Returns @text. */
const char *vbi_signature_text(const struct vbi_signature *call, char text[VBI_SIGNATURE_TEXT_MAX]);
