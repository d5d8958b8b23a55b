#include "protocol/message.h"

#include "base/copy.h"

/* A stream of such messages would have malloc() grow and trim the heap, and fault on every page. */
enum {
    REUSABLE_MIN = 4096,
    REUSABLE_MAX = 32768,
};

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

struct vbi_msg *vbi_msg_create_reusable(const struct vbi_msg *like)
{
    if (like->len < REUSABLE_MIN || like->len > REUSABLE_MAX)
        return vbi_msg_create(like);
    struct vbi_worker *worker = like->stream->conn->worker;
    struct vbi_msg *msg =
        worker->spare_message_count ? worker->spare_messages[--worker->spare_message_count] : NULL;
    if (!msg || msg->capacity < like->len || msg->capacity > 2 * like->len) {
        free(msg);
        if ((msg = vbi_msg_create(like)))
            msg->capacity = like->len;
        return msg;
    }
    *msg = (struct vbi_msg){.body = msg->body,
                            .capacity = msg->capacity,
                            .len = like->len,
                            .stream = like->stream,
                            .seq = like->seq,
                            .type = like->type};
    return msg;
}

void vbi_msg_free_heap(struct vbi_msg *msg)
{
    struct vbi_worker *worker = msg->capacity ? msg->stream->conn->worker : NULL;
    if (worker && worker->spare_message_count < VBI_COUNT(worker->spare_messages))
        worker->spare_messages[worker->spare_message_count++] = msg;
    else
        free(msg);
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

void vbi_loan_leave_intake(struct vbi_msg *msg)
{
    struct vbi_conn *conn = msg->stream->conn;
    uint32_t taken = VBI_MIN(msg->charge, conn->intake.used_by_loans);
    if (msg->charge)
        msg->intake = 0;
    msg->charge -= taken;
    conn->intake.used_by_loans -= taken;
    vbi_intake_release(conn, taken);
}
