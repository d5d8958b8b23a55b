/*
 * Keeps a second process from taking a rank in a rendezvous directory.
 *
 * A process holds a POSIX lock on its rank's file while it is in any group there. Such a lock works
 * between the hosts of a shared file system, ends with its process, and is not inherited.
 */
#pragma once

#include "group/job.h"

struct vbi_rank_lock;

/* Where the file system has no locks, this succeeds and protects nothing. */
int vbi_rank_lock_take(int directory_fd, const struct vbi_job *job, struct vbi_rank_lock **lock);

/* NULL does nothing. */
void vbi_rank_lock_drop(struct vbi_rank_lock *lock);
