/*
 * Under --strict, a connected socket receives nothing while its path is dead.
 *
 * A TCP socket is given a minimum TTL that no packet meets, so the kernel drops all that arrives.
 * The kernel then retransmits, times out, or continues when the path is back. A UDP socket is
 * connected to itself, behind a filter that drops everything. Neither needs privileges. After each
 * fault a process scans its descriptors. Without --strict these functions do nothing.
 */
#ifndef FABRIC_HOST_DEAD_PATH_H
#define FABRIC_HOST_DEAD_PATH_H

/* Drop the socket's packets whenever its path is dead, from now on. Keeps errno. */
void dead_path_watch(int fd);

/* What the kernel would have reported in place of @error, the outcome of a connection attempt. */
int dead_path_error(int fd, int error);

#endif
