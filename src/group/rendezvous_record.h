/*
 * The rendezvous as rank 0's TCP address. It must hand out everything at once, since it may exit
 * before the others first need a profile.
 *
 *   rank                                       rank 0
 *        -- its claim: entry, process ------->
 *        <- a verdict: ADMITTED --------------           or REFUSED, RANK_TAKEN or TRY_AGAIN
 *        <- a verdict: COMPLETE --------------           or TIMED_OUT, RANK_LOST or REFUSED
 *        <- every rank's claim ---------------
 *
 * A verdict is the magic, its kind and a text. Rank 0 goes on listening while it is in the group,
 * to refuse a second process that claims a rank. The open connections tell it which have left.
 */
#pragma once

#include "connect/tcp.h"
#include "group/job.h"

enum {
    VBI_RECORD_MAX = VBI_ENTRY_MAX + 16 + VBI_PROCESS_NAME_MAX
};

/* These numbers are on the wire. */
enum vbi_join_verdict {
    VBI_JOIN_COMPLETE,
    VBI_JOIN_TIMED_OUT,
    VBI_JOIN_REFUSED,
    VBI_JOIN_RANK_TAKEN,
    VBI_JOIN_TRY_AGAIN, /* the claim may be for the next join or the next job */
    VBI_JOIN_ADMITTED,
    VBI_JOIN_RANK_LOST,
};

struct vbi_rank_claim {
    uint32_t rank;
    uint64_t process_id; /* unlike a pid, it differs between containers too */
    char process[VBI_PROCESS_NAME_MAX];
};

struct vbi_rendezvous {
    struct vbi_exchange exchange;
    struct vbi_job job;
    union vbi_sockaddr addresses[VBI_ADDRESSES_MAX];
    int address_count;
    bool is_name;
    struct vbi_loop *loop;
    enum vbi_join_verdict verdict;        /* the last that was heard */
    struct vbi_rendezvous_server *server; /* at rank 0 */
    struct vbi_rendezvous_rank {
        struct vbi_socket *socket; /* on no loop; NULL once it is closed */
        uint8_t *claim;            /* as it was sent, which begins with the entry */
        size_t len;
    } ranks[];
};

/* Returns the length. */
size_t vbi_claim_write(const struct vbi_job *job, const uint8_t *profile, size_t len,
                       uint8_t bytes[VBI_RECORD_MAX]);

/* VB_EREFUSED means another job or version; the rank is then stored if it could be read. */
int vbi_claim_read(const struct vbi_job *job, struct vbi_wire in, struct vbi_rank_claim *claim);
int vbi_claim_keep(struct vbi_rendezvous_rank *rank, struct vbi_wire in);

/*
 * The wait for late ranks is long and silent. While @is_on, the kernel probes the connection, so
 * that a host that has failed is noticed within about the job's usual timeout.
 */
void vbi_rendezvous_probe(const struct vbi_job *job, struct vbi_socket *socket, bool is_on);
