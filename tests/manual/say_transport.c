/* Linked into examples/hello.c with --wrap=vb_send, it prints which transport carries each send. */
#include <stdio.h>
#include <verbena.h>

__typeof__(vb_send) real_send __asm__("__real_vb_send"), wrapped_send __asm__("__wrap_vb_send");

int wrapped_send(vb_ep *ep, const void *buf, size_t len, const vb_op *op)
{
    const vb_ep_info *info;
    int rc = vb_ep_query(ep, &info);
    if (rc < 0)
        return rc;
    printf("%s: ", info->transport);
    return real_send(ep, buf, len, op);
}
