/* Tagged sends and receives, for the public calls. The caller has entered, and holds @ep. */
#pragma once

#include "api/submit.h"

#include <verbena/tags.h>

/* @name is that of the public call. Both imply VB_TAGGED. */
int vbi_send_tagged(vb_ep *ep, const char *name, const void *buf, size_t len, const vb_op *op);

/* With @is_from_any, @ep is the own rank's. @envelope may be NULL. */
int vbi_receive_tagged(vb_ep *ep, const char *name, bool is_from_any, void *buf, size_t capacity,
                       vb_envelope *envelope, const vb_op *op);

/* Refuse the options of an untagged call if they have a tag, which would be lost. */
static inline int vbi_check_untagged(const struct vbi_call *call)
{
    if (!(call->options.tag | call->options.ignore))
        return 0;
    return vbi_fail(VB_EINVAL, "options", "%s takes a tag only with VB_TAGGED in its flags",
                    call->name);
}
