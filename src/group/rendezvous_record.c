/* The records of the TCP rendezvous. */
#include "group/rendezvous.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

bool vbi_await_fd(int fd, short events, int64_t deadline)
{
    int ready;
    do
        ready = poll(&(struct pollfd){.fd = fd, .events = events}, 1, vbi_ms_until(deadline));
    while (ready < 0 && errno == EINTR);
    return ready > 0;
}

bool vbi_record_send(int fd, const uint8_t *body, size_t len, int64_t deadline)
{
    uint8_t bytes[VBI_RECORD_HEAD + VBI_RECORD_MAX];
    struct vbi_writer out = vbi_writer(bytes, sizeof bytes);
    vbi_put_blob(&out, body, len);
    for (const uint8_t *at = bytes; at < out.at;) {
        ssize_t sent = send(fd, at, (size_t)(out.at - at), MSG_NOSIGNAL);
        if (sent < 0 && (errno != EAGAIN || !vbi_await_fd(fd, POLLOUT, deadline)))
            return false;
        at += sent > 0 ? sent : 0;
    }
    return true;
}

int vbi_record_read(int fd, struct vbi_record *record, struct vbi_reader *in)
{
    for (;;) {
        size_t len =
            record->filled < VBI_RECORD_HEAD ? 0 : record->bytes[0] | (size_t)record->bytes[1] << 8;
        if (len > VBI_RECORD_MAX)
            return VB_EPEER;
        if (record->filled == VBI_RECORD_HEAD + len) {
            *in = vbi_reader(record->bytes + VBI_RECORD_HEAD, len);
            record->filled = 0;
            return 0;
        }
        ssize_t got =
            recv(fd, record->bytes + record->filled, VBI_RECORD_HEAD + len - record->filled, 0);
        if (got <= 0)
            return got < 0 && errno == EAGAIN ? VB_EAGAIN : VB_EPEER;
        record->filled += (size_t)got;
    }
}

static uint64_t own_process_id(void)
{
    static _Atomic uint64_t drawn;
    atomic_compare_exchange_strong(&drawn, &(uint64_t){0}, vbi_random());
    return drawn + (uint64_t)getpid(); /* A child of fork() has the same draw. */
}

size_t vbi_claim_write(const struct vbi_job *job, const uint8_t *profile, size_t len,
                       uint8_t bytes[VBI_RECORD_MAX])
{
    struct vbi_writer out = vbi_writer(bytes, VBI_RECORD_MAX);
    out.at += vbi_entry_write(job, profile, len, bytes);
    vbi_put_number(&out, own_process_id(), 8);
    vbi_put_blob(&out, job->process, strlen(job->process));
    return (size_t)(out.at - bytes);
}

int vbi_claim_read(const struct vbi_job *job, struct vbi_reader in, struct vbi_rank_claim *claim)
{
    struct vbi_bytes profile;
    *claim = (struct vbi_rank_claim){.rank = UINT32_MAX};
    int rc = vbi_entry_read(job, &in, &claim->rank, &profile);
    if (rc < 0)
        return rc;
    VBI_GET(&in, claim->process_id);
    vbi_get_text(&in, claim->process, sizeof claim->process);
    return in.bad ? vbi_fail(VB_EPEER, "protocol", "a claim at the rendezvous is malformed") : 0;
}

int vbi_claim_keep(struct vbi_rendezvous_rank *rank, struct vbi_reader in)
{
    rank->len = (size_t)(in.end - in.at);
    if (!(rank->claim = malloc(rank->len)))
        return vbi_no_memory();
    memcpy(rank->claim, in.at, rank->len);
    return 0;
}
