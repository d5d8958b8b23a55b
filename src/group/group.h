/* A group: the ranks of a job or of a part of one, and an endpoint for each that has been used. */
#pragma once

#include "api/endpoint.h"
#include "group/signature.h"

#include <verbena/group.h>

enum vbi_fault {
    VBI_FAULT_NONE,
    VBI_FAULT_LOST,
    VBI_FAULT_LEFT,
    VBI_FAULT_ABSENT,
    VBI_FAULT_DISAGREES,
    VBI_FAULT_MISFIT,
    VBI_FAULT_GAVE_UP,
    VBI_FAULT_DEADLOCK,
    VBI_FAULT_MISSING, /* it never joined */
    VBI_FAULT_NO_PATH, /* between it and the reporter */
    VBI_FAULT_INTERRUPTED,
    VBI_FAULTS
};

struct vbi_finding {
    uint8_t fault;
    uint16_t culprit, reporter;
    uint32_t timeout_ms;
    struct vbi_signature culprit_call, reporter_call;
};

/* Owned by failure_trace.c. */
struct vbi_trace {
    struct vbi_signature call; /* the one under way, or else the last */
    bool is_in_call;
    bool is_paused; /* an interrupt has stopped that call, until the program repeats it */
    bool has_news;  /* an alert calls for a review */
    bool has_spread;
    uint32_t overdue_ms;          /* this call's timeout, or a waiting rank's, once it has passed */
    struct vbi_partner *partners; /* by rank; made when a call first has to ask */
    struct vbi_finding verdict;
    struct vbi_error detail; /* what the reporter knows besides */
    struct vbi_error worded; /* the verdict, once vb_group_error() has been asked */
};

struct vb_group {
    struct vbi_member member;
    vb_ctx *ctx;
    int rank, size;
    uint32_t depth;
    unsigned refs;       /* the program's, and one for each call that is blocked in its queue */
    bool is_closing;     /* by vb_group_free() or vb_close() */
    uint32_t *job_ranks; /* by rank; NULL unless it is a part */
    struct vbi_service *service;
    vb_ep **eps;                /* by rank; NULL until asked for, or until that rank connects */
    struct vbi_tag_group *tags; /* made with the first endpoint */
    struct vbi_trace trace;
    struct vbi_queue *queue;         /* made by the first collective call */
    vb_group *new_part;              /* of a vb_group_split() that has yet to end */
    struct vbi_placement *placement; /* NULL until it is learnt; see survey.h */
};

/* The endpoint of @rank, made on first use. */
int vbi_group_ep(vb_group *group, int rank, vb_ep **ep);

static inline uint32_t vbi_group_job_rank(const vb_group *group, uint32_t rank)
{
    return group->job_ranks ? group->job_ranks[rank] : rank;
}

/* For a @call on a group that `is_closing`. */
VBI_COLD int vbi_group_fail_closed(const char *call);

void vbi_group_drop(vb_group *group);
