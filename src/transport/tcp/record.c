#include "transport/tcp/record.h"

enum {
    LEN_AT = 4,
    ACK_AT = 8,
    KEY_AT = 12,
    ADDRESS_AT = 20,
    OPERAND_AT = 28,
    DESIRED_AT = 36,
    ATOMIC_END = 44,
    ANY_FLAGS = VBI_TCP_ACK_NOW | VBI_TCP_BY_WINDOW,
};

_Static_assert(OPERAND_AT + VBI_TCP_SHORT_MAX <= VBI_TCP_HEAD_MAX, "a short WRITE fits a head");

static const struct form {
    uint8_t head_len, flags;
    uint32_t len_min, len_max;
} forms[] = {
    [VBI_TCP_SEND] = {KEY_AT, VBI_TCP_ACK_NOW, VBI_FRAME_HEAD, VBI_FRAME_HEAD + VBI_TCP_BODY_MAX},
    [VBI_TCP_WRITE] = {OPERAND_AT, ANY_FLAGS, 0, UINT32_MAX},
    [VBI_TCP_READ] = {OPERAND_AT, ANY_FLAGS, 0, UINT32_MAX},
    [VBI_TCP_FETCH_ADD] = {ATOMIC_END, VBI_TCP_ACK_NOW, VBI_TCP_WORD, VBI_TCP_WORD},
    [VBI_TCP_COMPARE_SWAP] = {ATOMIC_END, VBI_TCP_ACK_NOW, VBI_TCP_WORD, VBI_TCP_WORD},
    [VBI_TCP_RESPONSE] = {KEY_AT, 0, 0, UINT32_MAX},
    [VBI_TCP_ACK] = {KEY_AT, VBI_TCP_ACK_NOW, 0, 0},
    [VBI_TCP_NAK] = {KEY_AT, 0, 0, 0},
};

static bool is_known(unsigned type)
{
    return type >= VBI_TCP_SEND && type < VBI_COUNT(forms);
}

/*
 * The kernel copies a record to the start of a page. Behind a short head, an aligned payload would
 * land at a distance that makes this copy five times slower on AMD processors; see base/copy.c.
 */
static bool is_padded(unsigned type, uint32_t len)
{
    return len >= VBI_TCP_PADDED_MIN &&
           (type == VBI_TCP_SEND || type == VBI_TCP_WRITE || type == VBI_TCP_RESPONSE);
}

unsigned vbi_tcp_head_len(const uint8_t *bytes)
{
    if (!is_known(bytes[0]))
        return VBI_TCP_HEAD_MIN;
    uint32_t len = vbi_load32(bytes + LEN_AT);
    if (is_padded(bytes[0], len))
        return VBI_TCP_HEAD_MAX;
    bool is_short = bytes[0] == VBI_TCP_WRITE && len <= VBI_TCP_SHORT_MAX;
    return forms[bytes[0]].head_len + (is_short ? len : 0);
}

bool vbi_tcp_head_read(const uint8_t *bytes, struct vbi_tcp_head *head)
{
    *head = (struct vbi_tcp_head){.type = bytes[0],
                                  .flags = bytes[VBI_TCP_FLAGS_AT],
                                  .len = vbi_load32(bytes + LEN_AT),
                                  .ack = vbi_load32(bytes + ACK_AT)};
    if (!is_known(head->type))
        return false;
    const struct form *form = &forms[head->type];
    if (form->head_len > KEY_AT) {
        head->key = vbi_load64(bytes + KEY_AT);
        head->address = vbi_load64(bytes + ADDRESS_AT);
    }
    if (form->head_len > OPERAND_AT) {
        head->operand = vbi_load64(bytes + OPERAND_AT);
        head->desired = vbi_load64(bytes + DESIRED_AT);
    }
    return !(head->flags & ~form->flags) && !bytes[2] && !bytes[3] && head->len >= form->len_min &&
           head->len <= form->len_max;
}

unsigned vbi_tcp_head_write(uint8_t bytes[VBI_TCP_HEAD_MAX], const struct vbi_tcp_head *head)
{
    unsigned len = forms[head->type].head_len;
    vbi_store32(bytes, head->type | head->flags << 8);
    vbi_store32(bytes + LEN_AT, head->len);
    vbi_store32(bytes + ACK_AT, head->ack);
    if (len > KEY_AT) {
        vbi_store64(bytes + KEY_AT, head->key);
        vbi_store64(bytes + ADDRESS_AT, head->address);
    }
    if (len > OPERAND_AT) {
        vbi_store64(bytes + OPERAND_AT, head->operand);
        vbi_store64(bytes + DESIRED_AT, head->desired);
    }
    if (VBI_LIKELY(!is_padded(head->type, head->len)))
        return len;
    memset(bytes + len, 0, VBI_TCP_HEAD_MAX - len);
    return VBI_TCP_HEAD_MAX;
}
