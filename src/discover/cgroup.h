/*
 * The limits of cgroups. For each card, the RDMA controller limits the contexts (hca_handle) and
 * the verbs objects (hca_object) of a group's processes. The kernel refuses one too many with
 * EAGAIN.
 */
#pragma once

#include "base/error.h"

/* Numbers of each resource. */
struct vbi_cgroup_need {
    long handles, objects;
};

struct vbi_cgroup_limit {
    char file[512];
    const char *resource;
    long max, current;
    long spare; /* what would be left once the need is met; negative if it cannot be */
};

/*
 * Of the limits on @device in this process's cgroup and those above it, find the one with least to
 * spare. False if none can be seen. @proc is "/proc/self", but for tests.
 */
bool vbi_cgroup_find_limit(const char *proc, const char *device, struct vbi_cgroup_need need,
                           struct vbi_cgroup_limit *limit);

struct vbi_cpu_quota {
    long cpus;          /* rounded up; 0 if there is none */
    uint64_t cgroup_id; /* the same for the processes that share it */
};

/* The lowest in this process's cgroup and those above it. */
struct vbi_cpu_quota vbi_cgroup_cpu_quota(const char *proc);

/* The cause and the cure of an EAGAIN from @device, in @text, which is returned. */
const char *vbi_cgroup_explain(const char *device, char *text, size_t capacity);

/* vbi_fail_errno() for a verb that opens @device or creates something on it. */
#define vbi_fail_verb(err, device, ...) vbi_negative(vbi_set_verb_errno(err, device, __VA_ARGS__))
VBI_COLD VBI_PRINTF(3, 4) int vbi_set_verb_errno(int err, const char *device, const char *format,
                                                 ...);
