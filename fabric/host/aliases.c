#include "host/aliases.h"

#include "host/host.h"
#include "model/files.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

_Static_assert(ALIAS_FIRST_ADDRESS + MODEL_MAX_ADDRESSES <= ALIAS_NOWHERE, "too few aliases");

enum {
    SERVES_V4 = 1,
    SERVES_V6 = 2
};

struct model_ip alias_real_ip(int alias)
{
    return model_ip_v4(model_state->alias_base + alias);
}

int alias_at(struct model_ip real_ip)
{
    uint32_t alias = model_ip_low_word(real_ip) - model_state->alias_base;
    return model_ip_is_v4(real_ip) && alias < MODEL_ALIAS_COUNT ? (int)alias : ALIAS_NONE;
}

struct model_ip alias_virtual_ip(int alias)
{
    if (alias >= ALIAS_FIRST_ADDRESS + MODEL_MAX_ADDRESSES)
        return model_ip_any(true);
    if (alias >= ALIAS_FIRST_ADDRESS)
        return model_topology()->addresses[alias - ALIAS_FIRST_ADDRESS].ip;
    enum alias_kind kind = alias % ALIAS_KIND_COUNT;
    if (alias_is_wildcard(alias))
        return model_ip_any(kind == ALIAS_ANY_V4);
    return model_ip_loopback(kind == ALIAS_LOOPBACK_V4);
}

static int open_notes(struct place place, int flags)
{
    char name[32];
    snprintf(name, sizeof name, "%s.%d", place.datagram ? "udp" : "tcp", place.alias);
    return model_file_open(0, name, flags);
}

struct alias_note alias_read_note(struct place place)
{
    struct alias_note note;
    int saved = errno, fd = open_notes(place, O_RDONLY);
    if (fd < 0 || pread(fd, &note, sizeof note, place.port * sizeof note) != sizeof note)
        memset(&note, 0, sizeof note);
    if (fd >= 0)
        close(fd);
    errno = saved;
    return note;
}

int alias_write_note(struct place place, const struct alias_note *note)
{
    int fd = open_notes(place, O_WRONLY | O_CREAT);
    if (fd < 0)
        return errno;
    bool whole = pwrite(fd, note, sizeof *note, place.port * sizeof *note) == sizeof *note;
    close(fd);
    return whole ? 0 : ENOBUFS;
}

struct host_route alias_noted_route(const struct alias_note *note)
{
    if (!note->is_active)
        return (struct host_route){0};
    return (struct host_route){.source = alias_address(ALIAS_FIRST_ADDRESS + note->from),
                               .target = alias_address(ALIAS_FIRST_ADDRESS + note->to)};
}

static unsigned families_of(int alias)
{
    if (alias_is_wildcard(alias) && alias % ALIAS_KIND_COUNT == ALIAS_ANY_DUAL)
        return SERVES_V4 | SERVES_V6;
    return model_ip_is_v4(alias_virtual_ip(alias)) ? SERVES_V4 : SERVES_V6;
}

/* For two aliases of one host. */
static bool overlap(int a, int b)
{
    return a != b && (alias_is_wildcard(a) || alias_is_wildcard(b)) &&
           families_of(a) & families_of(b);
}

/* Overlapping sockets cannot be bound at once, so only the latest one can still be listening. */
int alias_listener(unsigned host, struct place place)
{
    struct alias_note latest = alias_read_note(place);
    int chosen = place.alias;
    for (enum alias_kind kind = ALIAS_ANY_V4; kind <= ALIAS_ANY_DUAL; kind++) {
        struct place wildcard = {alias_of_host(host, kind), place.port, place.datagram};
        if (!overlap(wildcard.alias, place.alias))
            continue;
        struct alias_note note = alias_read_note(wildcard);
        if (note.listened_ns > latest.listened_ns) {
            latest = note;
            chosen = wildcard.alias;
        }
    }
    /* A loopback port that this virtual host has never bound belongs to the real machine. */
    bool is_loopback = place.alias < ALIAS_FIRST_ADDRESS;
    return is_loopback && (latest.is_real || !latest.listened_ns) ? ALIAS_NONE : chosen;
}

/* Bind a socket there for a moment, and store the port that it got. Gives 0 or an errno value. */
static int try_bind(struct place *place, int reuse_address)
{
    struct sockaddr_in real;
    socklen_t length = sizeof real;
    int fd = REAL(socket)(AF_INET, (place->datagram ? SOCK_DGRAM : SOCK_STREAM) | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return errno;
    model_ip_to_sockaddr(alias_real_ip(place->alias), place->port, AF_INET, &real);
    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &reuse_address, sizeof reuse_address);
    int error = REAL(bind)(fd, (struct sockaddr *)&real, length) ||
                        REAL(getsockname)(fd, (struct sockaddr *)&real, &length)
                    ? errno
                    : 0;
    close(fd);
    place->port = ntohs(real.sin_port);
    return error;
}

int alias_pick_port(struct place *place)
{
    place->port = 0;
    return try_bind(place, false);
}

static bool is_taken(struct place place, int reuse_address)
{
    return alias_read_note(place).listened_ns && try_bind(&place, reuse_address) == EADDRINUSE;
}

static bool shadows(int other, struct place place, bool reuse_address)
{
    return overlap(other, place.alias) &&
           is_taken((struct place){other, place.port, place.datagram}, reuse_address);
}

bool alias_is_shadowed(struct place place, bool reuse_address)
{
    const struct model_host *host = model_my_host();
    for (enum alias_kind kind = 0; kind < ALIAS_KIND_COUNT; kind++)
        if (shadows(alias_of_host(host->index, kind), place, reuse_address))
            return true;
    MODEL_EACH (address, model_topology()->addresses, host->addresses)
        if (shadows(alias_of_address(address), place, reuse_address))
            return true;
    return false;
}
