/* The limit on locked memory: how much of it is left, and the errors that it causes. */
#pragma once

#include "transport/transport.h"

/* How much more this process may pin, as far as the library knows; SIZE_MAX without a limit. */
size_t vbi_memlock_room(void);

void vbi_memlock_charge(size_t bytes);
void vbi_memlock_refund(size_t bytes);

/*
 * How much may be pinned for the length of a transfer, of memory that the program has not
 * registered. Such transfers leave it half of the room, and say what they hold with the next two.
 */
size_t vbi_memlock_spare(void);
void vbi_memlock_borrow(size_t bytes);
void vbi_memlock_give_back(size_t bytes);

/*
 * Lend no more, and wait until transfers have given back what they hold. If this gives true, they
 * may have been in the way of a registration, and the second call must follow its retry.
 */
bool vbi_memlock_reclaim(int64_t deadline);
void vbi_memlock_lend_again(void);

/* A forked child lacks pinned pages, with all else that is in them. So none are spare. */
void vbi_memlock_hides_from_forks(void);

/*
 * CAP_IPC_LOCK lifts the limit, but siw in Linux 6.1 ignores it, and a security module may deny
 * it. So this gives a number of bytes that only an exempt process can pin, or 0 if no trial is
 * called for. The caller reports a trial that fails.
 */
size_t vbi_memlock_trial_bytes(void);
void vbi_memlock_trial_failed(void);

/* Explain why pinning @len bytes, which are charged as @charge, failed with @err. */
int vbi_fail_to_pin(int err, size_t len, size_t charge, const struct vbi_device *device);

/* Explain why creating @what failed with @err. Cards pin their queues, so it may be memlock. */
int vbi_fail_to_create(int err, const char *what, const struct vbi_device *device);
