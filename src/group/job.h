/* The ways in which the ranks of a job learn each other's profiles. */
#pragma once

#include "connect/service.h"

#include <verbena/group.h>

enum {
    VBI_PROCESS_NAME_MAX = 96
};

struct vbi_job {
    const char *rendezvous; /* NULL under PMIx, or with an all-gather */
    vb_all_gather_fn *all_gather;
    void *user;
    uint32_t rank, size;
    uint64_t key;
    int64_t timeout_ns;        /* for a rank that is there to answer */
    int64_t join_timeout_ns;   /* for a rank to arrive */
    bool is_local;             /* the rendezvous is on loopback, so every rank is on this host */
    uint8_t rendezvous_ip[16]; /* as in struct vbi_service */
    char process[VBI_PROCESS_NAME_MAX]; /* this one's id and host, for errors */
};

struct vbi_exchange {
    struct vbi_directory directory;
    /* Make this rank's profile known. The user's thread calls it once, and it may block. */
    int (*publish)(struct vbi_exchange *exchange, const struct vbi_job *job, const uint8_t *profile,
                   size_t len);
};

/* A file for each rank, in a directory that all can reach. Profiles are read on first use. */
int vbi_folder_open(struct vbi_loop *loop, struct vbi_job *job, struct vbi_exchange **exchange);

/* Rank 0 gathers all profiles over TCP and hands them out, so joining waits for every rank. */
int vbi_rendezvous_open(struct vbi_agent *agent, struct vbi_job *job,
                        struct vbi_exchange **exchange);

/* The launcher's store, which also gives the rank and size. Profiles are read on first use. */
int vbi_pmix_open(struct vbi_job *job, struct vbi_exchange **exchange);

/* The program's all-gather, which waits for every rank. */
int vbi_bootstrap_open(const struct vbi_job *job, struct vbi_exchange **exchange);

/* Fail because the process @second claims @rank, which @holder has. */
int vbi_fail_rank_taken(uint32_t rank, const char *holder, const char *second);

/* What a rank hands in at either kind of rendezvous. */
enum {
    VBI_ENTRY_MAX = VBI_PROFILE_MAX + 32
};

size_t vbi_entry_write(const struct vbi_job *job, const uint8_t *profile, size_t len,
                       uint8_t entry[VBI_ENTRY_MAX]);

/* Check that an entry is of @job, and store its rank and the place of its profile. */
int vbi_entry_read(const struct vbi_job *job, struct vbi_wire *in, uint32_t *rank,
                   struct vbi_bytes *profile);

/* The same, to answer a fetch: copy @rank's profile out, and return its length. */
int vbi_entry_take(const struct vbi_job *job, struct vbi_wire *in, uint32_t rank,
                   uint8_t bytes[VBI_PROFILE_MAX]);
