/*
 * A forked child closes every descriptor of the library's at once. Otherwise it would keep its
 * parent's ports taken, and its parent's connections and queue pairs alive after that has gone.
 */
#pragma once

/* How many forks lie between the first process and this one. */
extern unsigned vbi_forks __attribute__((visibility("hidden")));

/* Hold off fork() in other threads. Pairs may nest, and both keep errno. */
void vbi_fork_hold(void);
void vbi_fork_release(void);

/* While it is held off: start or stop closing @fd in a child. Both ignore a negative one. */
void vbi_fd_add(int fd);
void vbi_fd_remove(int fd);

/* Give the descriptor that @call makes, or its failure. vbi_fd_close() ignores a negative one. */
#define VBI_FD_OPEN(call) (vbi_fork_hold(), vbi_fd_opened(call))
int vbi_fd_opened(int fd);
void vbi_fd_close(int fd);
