/* Preloaded in front of the library, it turns one bit of every message of SPOILED_BYTES. */
#include <dlfcn.h>
#include <verbena.h>

enum {
    SPOILED_BYTES = 777
};

#define NEXT(name) ((__typeof__(&(name)))dlsym(RTLD_NEXT, #name))

static void spoil(const void *buf, size_t len)
{
    static const void *last; /* `connect` sends one buffer many times, and two turns cancel out */
    static uint8_t spoiled_value;
    uint8_t *end = (uint8_t *)buf + len;
    if (len != SPOILED_BYTES || (buf == last && end[-1] == spoiled_value))
        return;
    last = buf;
    spoiled_value = end[-1] ^= 1;
}

int vb_send(vb_ep *ep, const void *buf, size_t len, const vb_op *op)
{
    spoil(buf, len);
    return NEXT(vb_send)(ep, buf, len, op);
}

int vb_put(vb_ep *ep, const void *buf, size_t len, const void *key, uint64_t offset,
           const vb_op *op)
{
    spoil(buf, len);
    return NEXT(vb_put)(ep, buf, len, key, offset, op);
}

int vb_all_to_all(vb_group *group, const void *out, void *in, size_t len, const vb_op *op)
{
    spoil(out, len);
    return NEXT(vb_all_to_all)(group, out, in, len, op);
}
