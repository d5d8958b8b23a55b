#include "protocol/put_run.h"

#include "protocol/completion.h"
#include "protocol/rma.h"

enum {
    /* A run starts in its work's own bytes. One that follows a full log gets a longer one. */
    LOG_GROWTH = 16,
    LOG_MAX_BYTES = 16384,
};

static bool writes_inline(const struct vbi_link *link)
{
    return link->transport->write_inline && !link->device->iwarp;
}

static bool is_next(const struct vbi_conn *conn)
{
    const struct vbi_put_run *run = &conn->put_run;
    /* A frame that is written to the peer's buffer takes no id. */
    return run->work && vbi_first_lane(conn)->queue->posted == run->work->id + 1 &&
           run->work->seq == conn->next_seq;
}

/* Keys that have a table of rkeys, or may not suit the main rail, are left to the general path. */
static bool find_region(const struct vbi_conn *conn, const void *key, uint64_t offset, size_t len,
                        struct vbi_remote *remote)
{
    struct vbi_key_owner owner;
    return vbi_key_locate(key, VB_MEM_PUT, offset, len, remote, &owner) == 0 &&
           owner.domain == conn->terms.domain && remote->key_count == conn->terms.card_count &&
           !remote->indirect_cards && !remote->far_cards &&
           !(remote->is_on_device && conn->terms.is_on_host);
}

/*
 * A word may be added without asking for room while the log has fewer than so many bytes. No put
 * takes fewer bytes than a word, so this bounds their number too.
 */
static size_t room_for_words(const struct vbi_link *link, size_t log_bytes)
{
    const struct vbi_send_queue *queue = link->lanes[0].queue;
    size_t size = vbi_logged_put_size(VBI_WORD_BYTES);
    if (!writes_inline(link) || link->lanes[0].max_inline < VBI_WORD_BYTES)
        return 0;
    return VBI_MIN(log_bytes - size + 1,
                   (queue->limit - (queue->posted - queue->completed)) * size);
}

static VBI_NEVER_INLINE bool open_run(struct vbi_conn *conn, const uint8_t *key, uint64_t offset,
                                      size_t len, size_t log_bytes)
{
    struct vbi_link *link = conn->fast.link;
    struct vbi_work *work;
    if (vbi_work_take(conn, VBI_WORK_PUT, &work) < 0)
        return false;
    if (!find_region(conn, key, offset, len, &work->remote) ||
        (log_bytes > sizeof work->bytes && !(work->log.allocation = malloc(log_bytes)))) {
        vbi_work_recycle(work);
        return false;
    }
    uint8_t *log = work->log.first = work->log.allocation ? work->log.allocation : work->bytes;
    conn->put_run = (struct vbi_put_run){.work = work,
                                         .next = log,
                                         .end = log + log_bytes,
                                         .words_end = log + room_for_words(link, log_bytes),
                                         .log_bytes = log_bytes,
                                         .domain = conn->terms.domain,
                                         .region = vbi_load64(key + VBI_KEY_AT_NUMBER),
                                         .key_head = vbi_load32(key),
                                         .rkey_at = VBI_KEY_HEAD + 4 * link->peer.card};
    vbi_allow_for_relaxed_ordering(link, &work->remote);
    vbi_work_begin(work, NULL, &conn->streams[VBI_USER_STREAM].works_open);
    /* Each put keeps its place in the order if it is posted again. */
    conn->in_flight.last_order += log_bytes / vbi_logged_put_size(1);
    vbi_work_count_on_rail(work, conn->rails[0]);
    vbi_work_enqueue(work, link->lanes);
    work->log.first_id = work->id--; /* Each put that is added counts. */
    return true;
}

/* See that the open run can take this put. */
static bool prepare_run(struct vbi_conn *conn, const void *key, uint64_t offset, size_t len)
{
    const struct vbi_put_run *run = &conn->put_run;
    size_t size = vbi_logged_put_size(len), log_bytes = sizeof run->work->bytes;
    if (is_next(conn) && vbi_put_run_covers(run, key, offset, len)) {
        if (size <= (size_t)(run->end - run->next))
            return true;
        log_bytes = VBI_MIN(LOG_GROWTH * run->log_bytes, LOG_MAX_BYTES);
    }
    return open_run(conn, key, offset, len, VBI_MAX(log_bytes, size));
}

bool vbi_put_inline(struct vbi_conn *conn, const void *bytes, size_t len, const void *key,
                    uint64_t offset, bool has_more)
{
    if (!prepare_run(conn, key, offset, len))
        return false;
    struct vbi_link *link = conn->fast.link;
    const uint8_t *fields = key;
    uint64_t address = vbi_load64(fields + VBI_KEY_AT_BASE) + offset;
    uint8_t *copy = vbi_put_run_add(conn, bytes, len, address)->bytes;
    bool is_on_host = vbi_device_is_host(link->device);
    uint32_t rkey = is_on_host ? 0 : vbi_load32(fields + conn->put_run.rkey_at);
    if (!has_more && writes_inline(link))
        link->transport->write_inline(link->lanes, copy, len, rkey, address);
    else
        link->transport->post(link->lanes,
                              &(struct vbi_request){.opcode = VBI_WRITE,
                                                    .flags = VBI_SIGNAL | (has_more ? VBI_MORE : 0),
                                                    .rkey = rkey,
                                                    .secret = vbi_key_secret(key),
                                                    .address = address,
                                                    .pieces[0] = {copy, len, NULL}});
    if (has_more)
        vbi_worker_defer_doorbell(conn->worker);
    else if (conn->worker->owes_doorbell)
        vbi_worker_ring(conn->worker);
    return true;
}

/* Each put that is left becomes a work of its own. */
int vbi_put_run_resend(struct vbi_work *run)
{
    for (const struct vbi_logged_put *put; (put = vbi_put_log_first(run));) {
        struct vbi_work *work;
        VBI_TRY(vbi_work_take(run->conn, VBI_WORK_PUT, &work));
        vbi_work_begin(work, NULL, run->open);
        work->seq = run->seq;
        work->order = run->order;
        work->attempts = run->attempts;
        work->remote = run->remote;
        work->remote.address = put->address;
        work->len = put->len;
        memcpy(work->bytes, put->bytes, put->len);
        int rc = vbi_put_resend(work);
        if (rc < 0) {
            vbi_work_finish(work, false);
            return rc;
        }
        run->conn->counters.retries++;
        vbi_put_log_drop_first(run);
    }
    vbi_work_finish(run, false);
    return 0;
}
