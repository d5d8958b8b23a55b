#include "protocol/wait_reason.h"

#include "protocol/eager.h"

typedef const struct vbi_wait_reason reason;

static reason no_message = {"no-message", "no message has come"},
              no_event = {"no-event", "no event has come"},
              no_request = {"no-request", "no peer has connected"},
              no_credits = {"no-credits", "no credits: the peer has no receive buffer free"},
              no_window = {"no-window", "the peer has not received a window of earlier messages"},
              not_received = {"not-received", "the peer has not received a large message"},
              in_flight = {"in-flight", "data is on its way, or the peer has yet to confirm it"},
              connecting = {"connecting", "the connection is not made yet"},
              recovery = {"recovery", "the path has failed, and the connection is being rebuilt"},
              collective = {"collective", "a rank has not done its part of the call"},
              joining = {"joining", "the rendezvous, launcher or network has not answered"},
              lookup = {"lookup", "the name service has not answered"},
              closing = {"closing", "a peer has not taken all that was sent to it"},
              other = {"other", "it has not finished"};

static reason *without_peer(const struct vbi_wait *wait)
{
    static const struct {
        const char *call;
        reason *why;
    } by_call[] = {{"vb_poll()", &no_event},          {"vb_accept()", &no_request},
                   {"vb_close()", &closing},          {"vb_group_join()", &joining},
                   {"vb_multicast_join()", &joining}, {"vb_listen()", &lookup},
                   {"vb_connect_qp()", &connecting}};
    for (size_t i = 0; wait->name && i < VBI_COUNT(by_call); i++)
        if (!strcmp(wait->name, by_call[i].call))
            return by_call[i].why;
    return wait->call.in == VBI_IN_COLLECTIVE ? &collective : &other;
}

static bool lacks_credits(const struct vbi_conn *conn, uint64_t len)
{
    const struct vbi_credits *credits = conn->rails[0]->credits;
    for (unsigned i = 1; i < conn->rails[0]->link->lane_count && credits->max_body < len; i++)
        credits++;
    return credits->sent == credits->allowed;
}

/* All that is pending waits for the same thing as the first. */
static reason *of_sending(const struct vbi_stream *stream)
{
    const struct vbi_op *first = VBI_FIRST(&stream->pending, struct vbi_op, node);
    if (first && (first->kind == VBI_OP_SEND || first->flags & VB_NOTIFY)) {
        bool is_eager = first->kind == VBI_OP_SEND && first->len <= vbi_eager_max(stream->conn);
        if (!vbi_window_has_room(stream, is_eager ? first->len : 0))
            return &no_window;
        if (lacks_credits(stream->conn, is_eager ? first->len : 0))
            return &no_credits;
    }
    bool awaits_cts = !vbi_list_empty(&stream->conn->ops[VBI_OP_AWAITS_CTS]);
    return awaits_cts && (!first || first->kind == VBI_OP_FLUSH) ? &not_received : &in_flight;
}

static reason *of_op(const struct vbi_op *op)
{
    switch (op->state) {
    case VBI_OP_EXPECTED:
    case VBI_OP_AWAITS_RECEIVES:
        return &no_message;
    case VBI_OP_PENDING:
        return of_sending(vbi_op_stream(op));
    case VBI_OP_AWAITS_CTS:
        return &not_received;
    case VBI_OP_OWES_CTS:
    case VBI_OP_OWES_FIN:
        return lacks_credits(op->conn, 0) ? &no_credits : &in_flight;
    case VBI_OP_SENDING_DATA:
        return lacks_credits(op->conn, op->end - op->issued) ? &no_credits : &in_flight;
    default:
        return &in_flight;
    }
}

struct vbi_wait_reason vbi_wait_reason(const struct vbi_wait *wait, const struct vbi_conn *conn)
{
    bool receives = wait->op ? wait->op->state == VBI_OP_EXPECTED : wait->call.in == VBI_IN_RECV;
    if (!conn || conn->is_multicast)
        return receives ? no_message : conn || wait->op ? in_flight : *without_peer(wait);
    if (conn->state == VBI_CONNECTING)
        return connecting;
    if (conn->state == VBI_ENDED)
        return other;
    if (conn->state != VBI_ESTABLISHED || !conn->rail_count)
        return recovery;
    if (wait->call.in == VBI_IN_COLLECTIVE)
        return collective;
    if (wait->op && wait->op->conn == conn)
        return *of_op(wait->op);
    return receives                        ? no_message
           : conn->close_state != VBI_OPEN ? *of_sending(&conn->streams[VBI_USER_STREAM])
                                           : other;
}
