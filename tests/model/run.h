/* What the processes of one run share: the model, the history, and what keeps ranks in step. */
#ifndef MODEL_RUN_H
#define MODEL_RUN_H

#include "model.h"
#include "report.h"

#include <sys/types.h>
#include <verbena.h>

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))

enum {
    STEPS = 1500,      /* of each rank */
    FIRST_PORT = 7000, /* Each virtual host has ports of its own. */
};

struct run {
    struct model model;
    struct history history;
    uint64_t seed;
    char rendezvous[64];
    struct {
        char host[16];
        uint8_t key[VB_KEY_MAX];
        _Atomic pid_t pid;
        atomic_uint step, barriers;
        atomic_bool is_blocked, has_closed;
    } ranks[RANKS_MAX];
    atomic_uint wanted[SIDES_MAX];         /* messages that a side must send, as its peer waits */
    atomic_uint faults_at_dial[SIDES_MAX]; /* by the dialling side */
};

extern struct run *run;

/* Be one rank, from vb_open() to vb_close(). */
void rank_run(int rank);

#endif
