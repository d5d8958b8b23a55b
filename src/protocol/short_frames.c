#include "protocol/short_frames.h"

#include "protocol/work.h"

enum {
    SLOTS_PER_FRAME_SENT = 32,
    /* Of a context. Each peer over tcp, or of one shared send queue, would have a long ring. */
    SLOTS_MAX = 2 * VBI_MIB / sizeof(struct vbi_short_frame)
};

bool vbi_short_frames_prepare(struct vbi_rail *rail)
{
    uint32_t limit = rail->link->lanes[0].queue->limit, count = 1;
    if (rail->shorts.slots || !limit || rail->credits[0].sent < limit / SLOTS_PER_FRAME_SENT)
        return rail->shorts.slots;
    while (count < limit)
        count *= 2;
    struct vbi_worker *worker = rail->conn->worker;
    if (count > SLOTS_MAX - worker->short_slots ||
        !(rail->shorts.slots = calloc(count, sizeof *rail->shorts.slots)))
        return false;
    rail->shorts.mask = count - 1;
    worker->short_slots += count;
    return true;
}

static struct vbi_work *make_work(struct vbi_conn *conn, const struct vbi_short_frame *frame)
{
    struct vbi_work *work;
    if (vbi_work_take(conn, VBI_WORK_FRAME, &work) < 0)
        return NULL;
    work->id = frame->id;
    work->len = VBI_FRAME_HEAD + frame->body_len;
    work->open = &conn->streams[VBI_USER_STREAM].works_open;
    ++*work->open;
    memcpy(work->bytes, frame->bytes, work->len);
    return work;
}

void vbi_short_frames_take_back(struct vbi_rail *rail)
{
    struct vbi_short_frames shorts = rail->shorts;
    struct vbi_conn *conn = rail->conn;
    struct vbi_work *last = NULL;
    rail->shorts = (struct vbi_short_frames){0};
    for (uint64_t id = rail->link->lanes[0].queue->completed;
         shorts.last_id && id <= shorts.last_id; id++) {
        const struct vbi_short_frame *frame = &shorts.slots[id & shorts.mask];
        if (frame->id != id)
            continue;
        struct vbi_work *work = make_work(conn, frame);
        if (work) {
            vbi_work_return(work, last);
            last = work;
        } else {
            conn->recovery.lacks_works = true;
            conn->end.undelivered++;
        }
    }
    conn->worker->short_slots -= shorts.slots ? shorts.mask + 1 : 0;
    free(shorts.slots);
}
