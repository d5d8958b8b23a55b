#include "protocol/recall.h"

#include "protocol/control.h"
#include "protocol/intake.h"
#include "protocol/match.h"
#include "protocol/tagged.h"

void vbi_recall_begin(struct vbi_op *op, int code)
{
    if (op->stop_code || op->issued)
        return;
    op->stop_code = code;
    op->state = VBI_OP_OWES_RECALL;
    /* The newest goes first, so that the peer cannot receive a message after a dropped one. */
    vbi_unlist(&op->node);
    vbi_prepend(&op->conn->ops[VBI_OP_OWES_RECALL], &op->node);
}

int vbi_recall_step(struct vbi_op *op)
{
    uint32_t id = htole32(op->id);
    VBI_TRY(vbi_send_control(op->conn, VBI_RECALL, &id, sizeof id));
    vbi_op_enter(op, VBI_OP_AWAITS_CTS);
    return 0;
}

/* The queue is in order of sequence numbers. */
static struct vbi_msg *find_rts(struct vbi_list *queue, uint32_t id)
{
    struct vbi_msg *msg = VBI_LAST(queue, struct vbi_msg, node);
    while (msg && (int32_t)(msg->seq - id) > 0)
        msg = VBI_PREVIOUS(queue, msg, struct vbi_msg, node);
    return msg && msg->seq == id && msg->type == VBI_RTS ? msg : NULL;
}

static int discard_untagged(struct vbi_msg *rts)
{
    const struct vbi_list *queue = &rts->stream->unexpected;
    for (struct vbi_msg *later = rts; (later = VBI_NEXT(queue, later, struct vbi_msg, node));)
        later->place--;
    return vbi_message_discard(rts);
}

int vbi_on_recall(struct vbi_conn *conn, const struct vbi_msg *frame)
{
    struct vbi_msg *rts = NULL;
    for (int i = 0; i < VBI_STREAMS && !rts; i++)
        rts = find_rts(&conn->streams[i].unexpected, vbi_load32(frame->body));
    struct vbi_tag_message *tagged =
        rts ? NULL : vbi_tagged_find_rts(conn, vbi_load32(frame->body));
    if (tagged)
        rts = tagged->msg;
    if (!rts)
        return 0;
    if (rts->is_reported || rts->is_seen) {
        vbi_take_in_recalled(rts, tagged);
        return 0;
    }
    struct vbi_list *in_order = &conn->streams[VBI_PRIVATE_STREAM].unexpected;
    while (rts->stream == &conn->streams[VBI_PRIVATE_STREAM] && in_order->ends.prev != &rts->node)
        VBI_TRY(vbi_message_discard(VBI_LAST(in_order, struct vbi_msg, node)));
    vbi_conn_mark_ready(conn); /* What was behind it may now be an event. */
    return tagged ? vbi_tagged_discard(tagged) : discard_untagged(rts);
}
