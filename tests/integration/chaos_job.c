#include "chaos_job.h"

#include "../group/patterns.h"
#include "support/support.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>

#define PIECE_MAX (600 * KIB) /* past the last change of algorithm */
enum {
    CALLS_MIN = 10,
    PAUSE_MS = 5 /* leaves the cores to the other workloads */
};

static struct {
    struct chaos_job job;
    struct rank rank;
    pthread_t thread;
    bool is_running;
    atomic_bool must_stop, has_left;
} self;

static int call_at_random(struct trial *trial, uint64_t choice)
{
    trial->round++;
    trial->root = (int)(draw(&choice) % self.job.size);
    trial->len = draw(&choice) % ((PIECE_MAX >> draw(&choice) % 18) + 1);
    return patterns[draw(&choice) % PATTERNS].run(trial);
}

/* Rank 0 chooses each call, and 0 ends the job. */
static int make_calls(struct trial *trial)
{
    for (;; sleep_ms(PAUSE_MS)) {
        uint64_t choice = self.must_stop && trial->round >= CALLS_MIN ? 0 : draw(&self.job.seed);
        int rc = vb_broadcast(self.rank.group, &choice, sizeof choice, 0, NULL);
        if (rc == 0)
            rc = choice ? call_at_random(trial, choice) : vb_barrier(self.rank.group, NULL);
        if (rc < 0 || !choice)
            return rc;
    }
}

static void *run(void *unused)
{
    struct trial trial = trial_open(&self.rank, PIECE_MAX, draw(&self.job.seed) % 2);
    int rc = make_calls(&trial);
    if (rc < 0 && !(self.job.may_fail && rc == VB_EPEER && !strncmp(vb_error(), "rank ", 5)))
        FAIL("a collective call of worker %u failed with %d: %s", self.job.rank, rc, vb_error());
    trial_close(&trial);
    rc = vb_close(self.rank.ctx);
    if (!self.job.may_fail)
        OK(rc);
    self.has_left = true;
    return unused;
}

void chaos_job_start(struct chaos_job job)
{
    char folder[PATH_MAX];
    CHECK(getenv("VERBENA_RENDEZVOUS"));
    snprintf(folder, sizeof folder, "%s/round-%u", getenv("VERBENA_RENDEZVOUS"), job.round);
    CHECK(mkdir(folder, 0700) == 0 || errno == EEXIST);
    self.job = job;
    self.rank = (struct rank){.rank = (int)job.rank, .size = (int)job.size};
    OK(vb_open(VB_OPTIONS(.share = job.round % 2 ? job.share : NULL), &self.rank.ctx));
    OK(vb_group_join(self.rank.ctx,
                     VB_GROUP_OPTIONS(.rendezvous = folder, .rank = job.rank, .ranks = job.size),
                     &self.rank.group));
    self.must_stop = self.has_left = false;
    self.is_running = true;
    self.thread = thread_start(run, NULL);
}

bool chaos_job_stop(void)
{
    self.must_stop = true;
    if (self.is_running && self.has_left) {
        thread_join(self.thread);
        self.is_running = false;
    }
    return !self.is_running;
}
