#include "peers.h"

#include <fcntl.h>
#include <limits.h>
#include <netdb.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    KEPT_RESULTS = 8
};

static pid_t spawn(const char *const arguments[], int output)
{
    pid_t pid;
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    CHECK_EQ(posix_spawnp(&pid, arguments[0], &actions, NULL, (char **)arguments, environ), 0);
    posix_spawn_file_actions_destroy(&actions);
    return pid;
}

static struct peer start(const char *option, const char *value, const char *role,
                         const char *argument)
{
    char self[PATH_MAX], line[32];
    int ends[2];
    CHECK(realpath("/proc/self/exe", self));
    OK(pipe2(ends, O_CLOEXEC));
    const char *arguments[] = {"verbena", "run", option,   value, self,
                               "--role",  role,  argument, NULL};
    struct peer peer = {.launcher = spawn(arguments, ends[1]), .output = fdopen(ends[0], "r")};
    close(ends[1]);
    CHECK(fgets(line, sizeof line, peer.output));
    peer.pid = strtol(line, NULL, 10);
    CHECK(peer.pid > 0);
    return peer;
}

struct peer peer_start(const char *host, const char *role, const char *argument)
{
    return start("--host", host, role, argument);
}

struct peer peer_start_on_wire(const char *address, const char *role, const char *argument)
{
    return start("--wire", address, role, argument);
}

void peer_is_ready(void)
{
    setlinebuf(stdout);
    printf("%d\n", getpid());
}

void peer_expect(struct peer peer, const char *line)
{
    char found[256];
    CHECK(fgets(found, sizeof found, peer.output));
    found[strcspn(found, "\n")] = '\0';
    CHECK_STR(found, line);
}

void peer_stop(struct peer peer)
{
    kill(peer.launcher, SIGTERM);
    CHECK_EQ(waitpid(peer.launcher, NULL, 0), peer.launcher);
    fclose(peer.output);
}

struct sockaddr *address_of(const char *text, unsigned port)
{
    static struct sockaddr_storage results[KEPT_RESULTS];
    static unsigned calls;
    struct sockaddr_storage *result = &results[calls++ % KEPT_RESULTS];
    struct addrinfo *found;
    char service[8];
    snprintf(service, sizeof service, "%u", port);
    CHECK_EQ(getaddrinfo(text, service, &(struct addrinfo){.ai_flags = AI_NUMERICHOST}, &found), 0);
    memset(result, 0, sizeof *result);
    memcpy(result, found->ai_addr, found->ai_addrlen);
    freeaddrinfo(found);
    return (struct sockaddr *)result;
}

socklen_t length_of(const struct sockaddr *address)
{
    return address->sa_family == AF_INET ? sizeof(struct sockaddr_in) : sizeof(struct sockaddr_in6);
}

const char *text_of(const void *address)
{
    static char results[KEPT_RESULTS][NI_MAXHOST];
    static unsigned calls;
    char *result = results[calls++ % KEPT_RESULTS];
    CHECK_EQ(getnameinfo(address, length_of(address), result, NI_MAXHOST, NULL, 0, NI_NUMERICHOST),
             0);
    result[strcspn(result, "%")] = '\0';
    return result;
}
