/*
 * Runs a collective of many ranks in one process. Each rank's schedule is recorded,
 * and then all are carried out under the least that a transport promises: a send ends only when its
 * receive has been started, and its bytes move only once one of the two ranks waits for it.
 */
#pragma once

#include "group/call.h"
#include "group/placement.h"
#include "harness/harness.h"

#include <stdlib.h>
#include <string.h>

struct layout {
    int ranks, hosts;
    enum {
        BLOCKS,
        ROUND_ROBIN,
        UNEVEN
    } order;
    int cards; /* of a host, which its ranks take in turn */
    int cpus;  /* of a host; 0 for plenty */
    int rails; /* of each rank; 0 for one */
};

struct transfer {
    const struct vbi_step *step;
    struct transfer *match;
    bool is_done;
};

struct transfers {
    struct transfer *at;
    unsigned started, retired;
};

struct rank {
    vb_group group;
    struct vbi_schedule schedule;
    struct vbi_coll coll;
    struct transfers sends, receives;
    uint8_t *out, *in;
};

struct job {
    struct vbi_placement *placement;
    struct rank *ranks;
    int size;
    bool is_eager;           /* no rank waits for a send */
    size_t *sent, *received; /* by host, through its ports */
};

struct vbi_placement *place(const struct layout *layout);
void open_rank(struct rank *rank, struct vbi_placement *placement, int number);
void close_rank(struct rank *rank);
struct job open_job(const struct layout *layout, size_t out_len, size_t in_len);
void close_job(struct job *job);
void end_recording(struct job *job);

/* Run all but the rank that is @absent as far as they get. Gives how many have finished. */
int run(struct job *job, int absent);

void finish(struct job *job);
int count_partners(const struct rank *rank);
