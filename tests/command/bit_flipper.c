/* Preloaded in front of the library, it flips one bit of every message of CORRUPTED_BYTES. */
#include <dlfcn.h>
#include <verbena.h>

enum {
    CORRUPTED_BYTES = 777
};

#define NEXT(name) ((__typeof__(&(name)))dlsym(RTLD_NEXT, #name))

static void flip_bit(const void *buf, size_t len)
{
    static const void *last; /* `connect` sends one buffer many times, and two flips cancel out */
    static uint8_t flipped_value;
    uint8_t *end = (uint8_t *)buf + len;
    if (len != CORRUPTED_BYTES || (buf == last && end[-1] == flipped_value))
        return;
    last = buf;
    flipped_value = end[-1] ^= 1;
}

int vb_send(vb_ep *ep, const void *buf, size_t len, const vb_op *op)
{
    flip_bit(buf, len);
    return NEXT(vb_send)(ep, buf, len, op);
}

int vb_put(vb_ep *ep, const void *buf, size_t len, const void *key, uint64_t offset,
           const vb_op *op)
{
    flip_bit(buf, len);
    return NEXT(vb_put)(ep, buf, len, key, offset, op);
}

int vb_all_to_all(vb_group *group, const void *out, void *in, size_t len, const vb_op *op)
{
    flip_bit(out, len);
    return NEXT(vb_all_to_all)(group, out, in, len, op);
}
