#include "group/rendezvous_record.h"

#include <netinet/tcp.h>

enum {
    PROBES = 4,
    PROBE_GAP_MAX_S = 32767 /* the kernel's limit */
};

static uint64_t own_process_id(void)
{
    static _Atomic uint64_t drawn;
    atomic_compare_exchange_strong(&drawn, &(uint64_t){0}, vbi_random());
    return drawn + (uint64_t)getpid(); /* A child of fork() has the same number. */
}

size_t vbi_claim_write(const struct vbi_job *job, const uint8_t *profile, size_t len,
                       uint8_t bytes[VBI_RECORD_MAX])
{
    struct vbi_wire out = vbi_writer(bytes, VBI_RECORD_MAX);
    out.at += vbi_entry_write(job, profile, len, bytes);
    vbi_put_number(&out, own_process_id(), 8);
    vbi_put_blob(&out, job->process, strlen(job->process));
    return (size_t)(out.at - bytes);
}

int vbi_claim_read(const struct vbi_job *job, struct vbi_wire in, struct vbi_rank_claim *claim)
{
    struct vbi_bytes profile;
    *claim = (struct vbi_rank_claim){.rank = UINT32_MAX};
    VBI_TRY(vbi_entry_read(job, &in, &claim->rank, &profile));
    VBI_GET(&in, claim->process_id);
    vbi_get_text(&in, claim->process, sizeof claim->process);
    return in.bad ? vbi_fail(VB_EPEER, "protocol", "a claim at the rendezvous is malformed") : 0;
}

int vbi_claim_keep(struct vbi_rendezvous_rank *rank, struct vbi_wire in)
{
    rank->len = (size_t)(in.end - in.at);
    if (!(rank->claim = malloc(rank->len)))
        return vbi_no_memory();
    memcpy(rank->claim, in.at, rank->len);
    return 0;
}

void vbi_rendezvous_probe(const struct vbi_job *job, struct vbi_socket *socket, bool is_on)
{
    int fd = socket->watch.fd;
    int gap_s = (int)VBI_MIN(job->timeout_ns / (PROBES + 1) / (1000 * VBI_MS), PROBE_GAP_MAX_S);
    gap_s = VBI_MAX(gap_s, 1);
    if (is_on) {
        setsockopt(fd, IPPROTO_TCP, TCP_KEEPIDLE, &gap_s, sizeof gap_s);
        setsockopt(fd, IPPROTO_TCP, TCP_KEEPINTVL, &gap_s, sizeof gap_s);
        setsockopt(fd, IPPROTO_TCP, TCP_KEEPCNT, &(int){PROBES}, sizeof(int));
    }
    setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &(int){is_on}, sizeof(int));
}
