/*
 * The fast path of puts that fit inline.
 *
 * A run is consecutive requests of the main rail that are such puts, to one region. One work stands
 * for them all, with the id of the last, so a further put only adds its address and bytes to that
 * work's log. Each is still signalled, and recovery repeats only those that were not acknowledged.
 *
 * A put's bounds, address and rkey come from its own key. The run only saves checking again that a
 * key with these first bytes is the peer's and allows puts. As in fast_path.h, nothing here fails.
 */
#pragma once

#include "protocol/put_log.h"

enum {
    VBI_WORD_BYTES = 8
};

/* Whether @key is of the open run's region, and that holds the @len bytes at @offset. */
static inline bool vbi_put_run_covers(const struct vbi_put_run *run, const uint8_t *key,
                                      uint64_t offset, size_t len)
{
    if (vbi_load32(key) != run->key_head || vbi_load64(key + VBI_KEY_AT_DOMAIN) != run->domain ||
        vbi_load64(key + VBI_KEY_AT_NUMBER) != run->region)
        return false;
    uint64_t region_len = vbi_load64(key + VBI_KEY_AT_LENGTH);
    return offset <= region_len && len <= region_len - offset;
}

/* Count the next put of the run, and give its entry in the log. */
static VBI_ALWAYS_INLINE struct vbi_logged_put *
vbi_put_run_add(struct vbi_conn *conn, const void *bytes, size_t len, uint64_t address)
{
    struct vbi_put_run *run = &conn->put_run;
    struct vbi_logged_put *put = (void *)run->next;
    run->next += vbi_logged_put_size(len);
    run->work->id++;
    conn->streams[VBI_USER_STREAM].sent_fast += len;
    put->address = address;
    put->len = len;
    memcpy(put->bytes, bytes, len);
    return put;
}

/* Whether vbi_put_word() may post this. One word, as a flag or a counter, has the shortest way. */
static VBI_ALWAYS_INLINE bool vbi_may_put_word(const struct vbi_conn *conn, const void *key,
                                               uint64_t offset)
{
    const struct vbi_put_run *run = &conn->put_run;
    const struct vbi_link *link = conn->fast.link;
    return VBI_LIKELY(vbi_put_run_covers(run, key, offset, VBI_WORD_BYTES)) &&
           VBI_LIKELY(run->next < run->words_end) && VBI_LIKELY(link) &&
           VBI_LIKELY(link->iface->room > 0) &&
           VBI_LIKELY(link->lanes[0].queue->posted == run->work->id + 1);
}

static VBI_ALWAYS_INLINE void vbi_put_word(struct vbi_conn *conn, const void *word,
                                           const uint8_t *key, uint64_t offset)
{
    struct vbi_link *link = conn->fast.link;
    uint64_t address = vbi_load64(key + VBI_KEY_AT_BASE) + offset;
    uint32_t rkey = vbi_load32(key + conn->put_run.rkey_at);
    vbi_put_run_add(conn, word, VBI_WORD_BYTES, address);
    link->transport->write_inline(link->lanes, word, VBI_WORD_BYTES, rkey, address);
}

static inline bool vbi_put_fits_inline(const struct vbi_conn *conn, size_t len)
{
    const struct vbi_link *link = conn->fast.link;
    return link && len && len <= link->lanes[0].max_inline;
}

/* Post such a put on a lane that has room, in a new run if need be. False if it has not. */
bool vbi_put_inline(struct vbi_conn *conn, const void *bytes, size_t len, const void *key,
                    uint64_t offset, bool has_more);

/* Post a run that a stopped link gave back. After 0, @run is no longer the caller's. */
int vbi_put_run_resend(struct vbi_work *run);
