/* An entry:  magic and version (5)  key (8)  rank (4)  size (4)  profile */
#include "group/job.h"

/* The key itself is what a request must prove, so an entry shows only a digest of it. */
static uint64_t digest_of(const struct vbi_job *job)
{
    return vbi_hash(job->size, &job->key, sizeof job->key);
}

size_t vbi_entry_write(const struct vbi_job *job, const uint8_t *profile, size_t len,
                       uint8_t entry[VBI_ENTRY_MAX])
{
    struct vbi_wire out = vbi_writer(entry, VBI_ENTRY_MAX);
    vbi_write_magic(&out);
    vbi_put_number(&out, digest_of(job), 8);
    VBI_PUT(&out, job->rank);
    VBI_PUT(&out, job->size);
    vbi_put_blob(&out, profile, len);
    return (size_t)(out.at - entry);
}

int vbi_entry_read(const struct vbi_job *job, struct vbi_wire *in, uint32_t *rank,
                   struct vbi_bytes *profile)
{
    VBI_TRY(vbi_read_magic(in));
    uint64_t digest = vbi_get_number(in, 8);
    VBI_GET(in, *rank);
    uint32_t size = vbi_get_number(in, 4);
    profile->at = vbi_get_blob(in, VBI_PROFILE_MAX, &profile->len);
    if (in->bad || *rank >= size)
        return vbi_fail(VB_EPEER, "protocol", "an entry at the rendezvous is malformed");
    if (size != job->size)
        return vbi_fail(VB_EREFUSED, "job-size",
                        "rank %u takes the job to have %u ranks, and rank %u takes it to have %u; "
                        "give all the same VERBENA_SIZE",
                        *rank, size, job->rank, job->size);
    if (digest != digest_of(job))
        return vbi_fail(VB_EREFUSED, "job-key",
                        "ranks %u and %u hold different keys; give all ranks of a job the same "
                        "VERBENA_JOB_KEY, and each job a rendezvous of its own",
                        *rank, job->rank);
    return 0;
}

int vbi_entry_take(const struct vbi_job *job, struct vbi_wire *in, uint32_t rank,
                   uint8_t bytes[VBI_PROFILE_MAX])
{
    uint32_t author;
    struct vbi_bytes profile;
    VBI_TRY(vbi_entry_read(job, in, &author, &profile));
    if (author != rank)
        return vbi_fail(VB_EPEER, "protocol",
                        "the entry for rank %u at the rendezvous is rank %u's; give each job a "
                        "rendezvous of its own",
                        rank, author);
    memcpy(bytes, profile.at, profile.len);
    return (int)profile.len;
}

int vbi_fail_rank_taken(uint32_t rank, const char *holder, const char *second)
{
    return vbi_fail(VB_EREFUSED, "job-rank",
                    "%s cannot be rank %u: %s has joined as that rank already; give each process "
                    "its own VERBENA_RANK, and each running job its own rendezvous",
                    second, rank, holder);
}
