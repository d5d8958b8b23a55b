/*
 * This reads the kernel's list of sockets before it tries the port, because even a brief hold on
 * the port could keep one of the fabric's programs from it.
 */
#include "run/wire_port.h"

#include "base/raw.h"
#include "packet/holders.h"
#include "packet/packet.h"
#include "run/lifecycle.h"
#include "run/words.h"

#include <errno.h>
#include <glob.h>
#include <pwd.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

struct sockets {
    struct port_holder exact, wildcard; /* an inode of 0 means none */
};

__attribute__((format(printf, 2, 3))) static bool blame(struct wire_port_owner *owner,
                                                        const char *format, ...)
{
    va_list args;
    va_start(args, format);
    vsnprintf(owner->text, sizeof owner->text, format, args);
    va_end(args);
    words_make_printable(owner->text);
    return true;
}

struct line {
    char text[64];
};

/* The first line of one of the machine's own files, or "". */
__attribute__((format(printf, 1, 2))) static struct line read_line(const char *format, ...)
{
    char path[PATH_MAX];
    struct line line = {""};
    va_list args;
    va_start(args, format);
    vsnprintf(path, sizeof path, format, args);
    va_end(args);
    int fd = raw_open(path, O_RDONLY);
    if (fd >= 0) {
        raw_read(fd, line.text, sizeof line.text - 1);
        raw_close(fd);
    }
    line.text[strcspn(line.text, "\n")] = '\0';
    return line;
}

static void note_socket(const struct port_holder *socket, void *context)
{
    struct sockets *found = context;
    if (!model_ip_is_any(socket->address))
        found->exact = *socket;
    else if (!found->wildcard.inode)
        found->wildcard = *socket;
}

/* A process that has the socket open, or 0 if none can be seen. */
static long find_holder(const struct port_holder *socket)
{
    char wanted[40];
    glob_t links;
    long pid = 0;
    snprintf(wanted, sizeof wanted, "socket:[%lu]", socket->inode);
    if (glob("/proc/[0-9]*/fd/*", GLOB_NOSORT, NULL, &links))
        return 0;
    for (size_t i = 0; i < links.gl_pathc && !pid; i++) {
        char target[sizeof wanted] = "";
        if (readlink(links.gl_pathv[i], target, sizeof target - 1) > 0 && !strcmp(target, wanted))
            pid = strtol(links.gl_pathv[i] + strlen("/proc/"), NULL, 10);
    }
    globfree(&links);
    return pid;
}

static bool blame_socket(const struct port_holder *socket, struct wire_port_owner *owner)
{
    bool is_wildcard = model_ip_is_any(socket->address);
    const char *where = is_wildcard ? "every address" : "this address";
    const char *elsewhere = is_wildcard ? "another network namespace" : "another address";
    long pid = find_holder(socket);
    if (pid)
        return blame(owner, "%s (process %ld) has UDP port %d on %s; end it, or use %s%s",
                     read_line("/proc/%ld/comm", pid).text, pid, ROCE_UDP_PORT, where, elsewhere,
                     is_wildcard ? ""
                                 : ". Two runs with --wire share the port only as one user, with "
                                   "one VERBENA_TMPDIR or /dev/shm");
    if (is_wildcard && access("/sys/module/rdma_rxe", F_OK) == 0)
        return blame(owner,
                     "the kernel's rxe seems to have UDP port %d on every address; use rxe itself, "
                     "without `verbena run`, or have root run `rdma link delete NAME` and "
                     "`modprobe -r rdma_rxe`, or use another network namespace",
                     ROCE_UDP_PORT);
    const struct passwd *user = getpwuid(socket->user);
    return blame(owner,
                 "a program of user %u (%s), or of another container, has UDP port %d on %s; "
                 "`ss -uapn sport %d` as root names it. End it, or use %s",
                 socket->user, user ? user->pw_name : "unknown", ROCE_UDP_PORT, where,
                 ROCE_UDP_PORT, elsewhere);
}

static bool find_socket(const struct machine_address *address, struct wire_port_owner *owner)
{
    struct sockets found = {0};
    if (model_ip_is_v4(address->ip))
        port_holders_each(AF_INET, address->ip, note_socket, &found);
    port_holders_each(AF_INET6, address->ip, note_socket, &found);
    const struct port_holder *socket = found.exact.inode ? &found.exact : &found.wildcard;
    if (!socket->inode || (socket == &found.exact && socket->user == geteuid() &&
                           fabric_is_running(fabric_wire_name(address).text)))
        return false;
    return machine_try_udp(address, ROCE_UDP_PORT) == EADDRINUSE && blame_socket(socket, owner);
}

/* A card takes the packets for its RoCE v2 GIDs before the kernel sees them, with no socket. */
static bool find_card(struct model_ip ip, struct wire_port_owner *owner)
{
    char device[64], port[8], index[8];
    glob_t gids;
    bool found = false;
    if (MACHINE_CALL(glob)("/sys/class/infiniband/*/ports/*/gids/*", GLOB_NOSORT, NULL, &gids))
        return false;
    for (size_t i = 0; i < gids.gl_pathc && !found; i++) {
        struct model_ip gid;
        found = model_ip_parse(read_line("%s", gids.gl_pathv[i]).text, &gid) &&
                model_ip_equal(gid, ip) &&
                sscanf(gids.gl_pathv[i], "/sys/class/infiniband/%63[^/]/ports/%7[^/]/gids/%7s",
                       device, port, index) == 3 &&
                !strcmp(read_line("/sys/class/infiniband/%s/ports/%s/gid_attrs/types/%s", device,
                                  port, index)
                            .text,
                        "RoCE v2");
    }
    globfree(&gids);
    return found && blame(owner,
                          "the card %s has this address as a RoCE v2 GID, and takes what comes to "
                          "UDP port %d; use the card itself, without `verbena run`, or an address "
                          "of another interface",
                          device, ROCE_UDP_PORT);
}

bool wire_port_is_taken(const struct machine_address *address, struct wire_port_owner *owner)
{
    return find_socket(address, owner) || find_card(address->ip, owner);
}
