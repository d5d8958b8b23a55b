/*
 * The processes of a benchmark: the ranks of a job, or a client (rank 0) and a listener (rank 1).
 * What they say to agree among themselves never meets the messages that they measure.
 */
#ifndef CLI_BENCH_TEAM_H
#define CLI_BENCH_TEAM_H

#include <stdbool.h>
#include <verbena.h>

/* A port number at rank 1 that rank 0 can connect to. */
struct door {
    vb_ctx *ctx;
    vb_listener *listener; /* at rank 1 */
    char target[320];      /* at rank 0 */
};

struct team {
    vb_ctx *ctx;
    int rank, size;
    uint64_t *words;       /* what team_gather() gathered, by rank */
    vb_group *group;       /* of a job */
    vb_ep *control, *data; /* of a client and a listener */
    struct door door;      /* likewise */
};

/* Whether this process was started as a rank. */
bool team_is_job(void);

void team_join(struct team *team, vb_ctx *ctx);

/* The client's side and the listener's; @text goes from the first to the second. */
void team_dial(struct team *team, const struct door *door, const char *text);
void team_answer(struct team *team, const struct door *door, char *text, size_t capacity);

/* Close the team's context. */
void team_close(struct team *team);

vb_ep *team_ep(const struct team *team, int rank);

/* Every rank calls these, in the same order. */
void team_barrier(const struct team *team);
void team_tell(const struct team *team, int root, void *bytes, size_t len);
const uint64_t *team_gather(const struct team *team, uint64_t word);
uint64_t team_max(const struct team *team, uint64_t word);
uint64_t team_sum(const struct team *team, uint64_t word);
struct door team_open_door(const struct team *team, vb_ctx *ctx);

/* Make one more connection through @door. Ranks 0 and 1 call it. */
vb_ep *door_pass(const struct door *door);

#endif
