#include "protocol/message.h"

#include "base/copy.h"

struct vbi_msg *vbi_msg_create(const struct vbi_msg *like)
{
    size_t head = VBI_ROUND_UP(sizeof *like, 16);
    struct vbi_msg *msg = malloc(head + like->len);
    if (msg)
        *msg = (struct vbi_msg){.body = (uint8_t *)msg + head,
                                .len = like->len,
                                .stream = like->stream,
                                .seq = like->seq,
                                .type = like->type};
    return msg;
}

int vbi_msg_copy_out(struct vbi_msg **place, bool keeps_credit)
{
    struct vbi_msg *msg = *place, *copy = *place = vbi_msg_create(msg);
    if (copy)
        vbi_copy(copy->body, msg->body, msg->len);
    if (copy && keeps_credit) {
        copy->credits = msg->credits;
        msg->credits = NULL;
    }
    vbi_msg_free(msg);
    return copy ? 0 : vbi_no_memory();
}

void vbi_credits_return(struct vbi_credits *credits)
{
    struct vbi_rail *rail = credits->rail;
    if (!rail->is_stopped)
        vbi_conn_owe(rail->conn, VBI_CREDIT);
    for (unsigned i = 0; i < VBI_QUEUES_MAX; i++)
        if (rail->link || rail->credits[i].held)
            return;
    free(rail);
}

void vbi_loan_end(struct vbi_msg *msg)
{
    if (--msg->loans)
        return;
    struct vbi_conn *conn = msg->stream->conn;
    if (VBI_UNLIKELY(conn->intake.used_by_loans)) {
        uint32_t taken = VBI_MIN(msg->charge, conn->intake.used_by_loans);
        if (msg->charge)
            msg->intake = 0;
        msg->charge -= taken;
        conn->intake.used_by_loans -= taken;
        vbi_intake_release(conn, taken);
    }
    vbi_msg_consume(msg);
    vbi_conn_drop(conn);
}
