#include "group/signature.h"

#include "group/operands.h"

static const struct kind {
    const char *name, *before_len;
    bool has_root;
} kinds[VBI_CALL_KINDS] = {
    [VBI_CALL_NONE] = {"an unknown operation", NULL, false},
    [VBI_CALL_BARRIER] = {"vb_barrier()", NULL, false},
    [VBI_CALL_BROADCAST] = {"vb_broadcast()", "of", true},
    [VBI_CALL_SCATTER] = {"vb_scatter()", "of", true},
    [VBI_CALL_GATHER] = {"vb_gather()", "of", true},
    [VBI_CALL_ALL_GATHER] = {"vb_all_gather()", "of", false},
    [VBI_CALL_ALL_TO_ALL] = {"vb_all_to_all()", "of", false},
    [VBI_CALL_VARYING] = {"vb_all_to_all_varying()", "with a piece of", false},
    [VBI_CALL_ALL_REDUCE] = {"vb_all_reduce()", "of", false},
    [VBI_CALL_REDUCE] = {"vb_reduce()", "of", true},
    [VBI_CALL_REDUCE_SCATTER] = {"vb_reduce_scatter()", "of", false},
    [VBI_CALL_SPLIT] = {"vb_group_split()", NULL, false},
};

const char *vbi_call_name(unsigned kind)
{
    return kinds[kind < VBI_CALL_KINDS ? kind : VBI_CALL_NONE].name;
}

const char *vbi_signature_text(const struct vbi_signature *call, char text[VBI_SIGNATURE_TEXT_MAX])
{
    const struct kind *kind = &kinds[call->kind < VBI_CALL_KINDS ? call->kind : VBI_CALL_NONE];
    char len[48] = "", root[24] = "", operands[48] = "";
    if (kind->before_len && (call->len || call->kind != VBI_CALL_VARYING))
        snprintf(len, sizeof len, " %s %" PRIu64 " bytes", kind->before_len, call->len);
    if (kind->has_root)
        snprintf(root, sizeof root, " with root %u", call->root);
    if (call->operands)
        snprintf(operands, sizeof operands, " (%s of %s)",
                 vbi_reduction_name(VB_SUM + call->operands % 16),
                 vbi_type_name(call->operands / 16));
    snprintf(text, VBI_SIGNATURE_TEXT_MAX, "call %" PRIu32 ", %s%s%s%s", call->number, kind->name,
             len, root, operands);
    return text;
}
