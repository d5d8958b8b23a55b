/*
 * The processes of a benchmark: the ranks of a job, or a client (rank 0) and a listener (rank 1).
 * Their control messages travel separately from the messages that they measure.
 */
#ifndef CLI_BENCH_TEAM_H
#define CLI_BENCH_TEAM_H

#include <stdbool.h>
#include <verbena.h>

/* Makes connections from rank 0 to a listener at rank 1. */
struct connector {
    vb_ctx *ctx;
    vb_listener *listener;         /* at rank 1 */
    char target[320];              /* at rank 0 */
    const char *transports_option; /* --transports, or NULL */
};

struct team {
    vb_ctx *ctx;
    int rank, size;
    uint64_t *values;           /* what team_gather() gathered, by rank */
    vb_group *group;            /* of a job */
    vb_ep *control, *data;      /* of a client and a listener */
    struct connector connector; /* likewise */
};

/* Whether this process was started as a rank. */
bool team_is_job(void);

void team_join(struct team *team, vb_ctx *ctx);

/* Set up a team as the client or as the listener. The client sends @text to the listener. */
void team_connect(struct team *team, const struct connector *connector, const char *text);
void team_accept(struct team *team, const struct connector *connector, char *text, size_t capacity);

/* Close the team's context. */
void team_close(struct team *team);

vb_ep *team_ep(const struct team *team, int rank);

/* Every rank calls these, in the same order. */
void team_barrier(const struct team *team);
void team_broadcast(const struct team *team, int root, void *bytes, size_t len);
const uint64_t *team_gather(const struct team *team, uint64_t value);
uint64_t team_max(const struct team *team, uint64_t value);
uint64_t team_sum(const struct team *team, uint64_t value);
struct connector team_make_connector(const struct team *team, vb_ctx *ctx);

/* Make one more connection through @connector. Ranks 0 and 1 call it. */
vb_ep *connector_new_ep(const struct connector *connector);

#endif
