/* A group: the ranks of a job, and an endpoint for each that has been used. */
#ifndef VBI_GROUP_H
#define VBI_GROUP_H

#include "api/endpoint.h"
#include "group/inquest.h"

#include <verbena/group.h>

struct vb_group {
    struct vbi_member member;
    vb_ctx *ctx;
    int rank, size;
    uint32_t depth;
    struct vbi_service *service;
    vb_ep **eps; /* by rank; NULL until asked for, or until that rank connects */
    struct vbi_inquest inquest;
    struct vbi_part *part;           /* made by the first collective call */
    struct vbi_placement *placement; /* learnt by the first long broadcast */
};

#endif
