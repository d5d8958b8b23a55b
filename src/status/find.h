/* Finding the status sockets of running programs, in /proc. */
#pragma once

#include "base/error.h"
#include "status/name.h"

struct vbi_process {
    pid_t pid, own_pid; /* the second is in its own namespace */
    uid_t uid;
    char state; /* as ps shows it */
    char name[64];
};

/* A socket that is named after a process. */
struct vbi_status_socket {
    struct vbi_process process;
    struct vbi_status_name name;
    bool is_held;      /* /proc shows that the process has it; else anyone may have bound it */
    bool is_elsewhere; /* in another network namespace */
};

struct vbi_status_sockets {
    struct vbi_status_socket *at; /* the caller frees this, after a failure too */
    size_t count;
};

/* Those of @pid, or with 0 of all the processes that answer this user. They are sorted by user. */
int vbi_status_find(pid_t pid, struct vbi_status_sockets *sockets);

/* False if it has gone. */
bool vbi_process_read(pid_t pid, struct vbi_process *process);

/* Give a descriptor from which @socket can be reached, or -1 and errno. */
int vbi_status_socket_for(const struct vbi_status_socket *socket);
