/*
 * Under --strict, a connected socket hears nothing while its path is dead.
 *
 * A TCP socket is given a minimum TTL that no packet meets, so the kernel drops all that arrives
 * and does the rest itself: it repeats the SYN or the data, times out, or carries on when the path
 * is back. A UDP socket is connected to itself, behind a filter that drops everything. Neither
 * needs privileges. After each fault a process goes through its descriptors, so nothing is kept by
 * descriptor. Without --strict these functions do nothing.
 */
#ifndef FABRIC_HOST_DEAD_PATH_H
#define FABRIC_HOST_DEAD_PATH_H

/* Silence the socket if its path is dead, and follow the faults from now on. Keeps errno. */
void dead_path_watch(int fd);

/* What the kernel would have reported in place of @error, the outcome of a connection attempt. */
int dead_path_error(int fd, int error);

#endif
