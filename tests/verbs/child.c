#include "child.h"

#include <linux/capability.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

struct child child_start(void (*body)(int socket))
{
    int sockets[2];
    CHECK(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets) == 0);
    fflush(NULL);
    pid_t pid = fork();
    CHECK(pid >= 0);
    close(sockets[!!pid]);
    if (pid)
        return (struct child){pid, sockets[0]};

    prctl(PR_SET_PDEATHSIG, SIGKILL);
    fixture_forget();
    body(sockets[1]);
    fixture_clear();
    _exit(0);
}

static int reap(struct child child)
{
    int status;
    CHECK(waitpid(child.pid, &status, 0) == child.pid);
    close(child.socket);
    return status;
}

void child_join(struct child child)
{
    CHECK_EQ(reap(child), 0);
}

void child_kill(struct child child)
{
    kill(child.pid, SIGKILL);
    CHECK_EQ(reap(child), SIGKILL);
}

void child_suspend(struct child child)
{
    int status;
    kill(child.pid, SIGSTOP);
    CHECK(waitpid(child.pid, &status, WUNTRACED) == child.pid && WIFSTOPPED(status));
}

void child_resume(struct child child)
{
    kill(child.pid, SIGCONT);
}

void drop_capabilities(void)
{
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {0};
    CHECK(syscall(SYS_capset, &header, none) == 0);
}

void socket_send(int socket, const void *bytes, size_t length)
{
    CHECK(send(socket, bytes, length, MSG_NOSIGNAL) == (ssize_t)length);
}

void socket_recv(int socket, void *bytes, size_t length)
{
    CHECK(recv(socket, bytes, length, MSG_WAITALL) == (ssize_t)length);
}

void socket_barrier(int socket)
{
    socket_send(socket, "", 1);
    socket_recv(socket, &(char){0}, 1);
}

void connect_over(int socket, struct end *end)
{
    struct peer_info info = end_info(end);
    socket_send(socket, &info, sizeof(info));
    socket_recv(socket, &info, sizeof(info));
    end_connect(end, info);
    socket_barrier(socket);
}
