#include "protocol/cause.h"

struct body {
    const char *id;
    char text[];
};

/* An event has the address of the body in the last of its reserved words. */
enum {
    BODY_AT = sizeof(vb_event) - sizeof(void *)
};
_Static_assert(BODY_AT >= offsetof(vb_event, reserved), "no field may overlap that");

struct vbi_msg *vbi_cause_create(struct vbi_conn *conn)
{
    size_t size = strlen(vb_error()) + 1;
    struct vbi_msg *cause = vbi_msg_create(&(struct vbi_msg){
        .len = sizeof(struct body) + size, .stream = &conn->streams[VBI_USER_STREAM]});
    if (!cause)
        return NULL;
    struct body *body = (void *)cause->body;
    body->id = vb_error_id();
    memcpy(body->text, vb_error(), size);
    return cause;
}

void vbi_cause_lend(struct vbi_msg *cause, vb_event *event)
{
    if (!cause)
        return;
    struct vbi_conn *conn = cause->stream->conn;
    cause->loans = 1;
    conn->refs++;
    vbi_append(&conn->worker->loans.current->lent, &cause->node);
    memcpy((char *)event + BODY_AT, &cause->body, sizeof cause->body);
}

static const struct body *body_of(const vb_event *event)
{
    void *body;
    memcpy(&body, (const char *)event + BODY_AT, sizeof body);
    return body;
}

const char *vb_event_error(const vb_event *event)
{
    if (!event || !event->status)
        return NULL;
    return body_of(event) ? body_of(event)->text : vb_strerror(event->status);
}

const char *vb_event_error_id(const vb_event *event)
{
    if (!event || !event->status)
        return NULL;
    return body_of(event) ? body_of(event)->id : "memory";
}
