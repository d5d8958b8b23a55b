#include "group/arguments.h"

#include "base/settings.h"

int vbi_coll_fail_null(enum vbi_call_kind kind)
{
    return vbi_fail(VB_EINVAL, "argument", "%s was given a NULL argument", vbi_call_name(kind));
}

int vbi_coll_fail_length(enum vbi_call_kind kind, size_t len)
{
    return vbi_fail(VB_ELIMIT, "message-size", "%s takes at most %" PRIu64 " bytes a rank, not %zu",
                    vbi_call_name(kind), VB_MESSAGE_MAX, len);
}

int vbi_coll_check_writable(const vb_op *op, const void *buf, size_t len)
{
    vb_op ours = {0};
    VBI_TRY(VBI_READ_OPTIONS(&ours, op, VB_ASYNC | VB_QUIET, vb_op));
    return vbi_mem_check_writable(ours.mem, buf, len);
}
