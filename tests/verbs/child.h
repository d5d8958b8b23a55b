/* A second process for a test, and a socket to talk to it. */
#ifndef TESTS_VERBS_CHILD_H
#define TESTS_VERBS_CHILD_H

#include "fixture.h"

#include <sys/types.h>

struct child {
    pid_t pid;
    int socket;
};

/* Run @body in a new process, which dies with this one. */
struct child child_start(void (*body)(int socket));

/* Wait for the child, which must exit with status 0. */
void child_join(struct child child);

void child_kill(struct child child);

/* Returns once all its threads have stopped. */
void child_suspend(struct child child);
void child_resume(struct child child);

/* With its capabilities, root can access the memory of a process that is not dumpable. */
void drop_capabilities(void);

void socket_send(int socket, const void *bytes, size_t length);
void socket_recv(int socket, void *bytes, size_t length);

/* Wait for the other side to call this too. */
void socket_barrier(int socket);

/* Both sides call this to connect their ends. */
void connect_over(int socket, struct end *end);

#endif
