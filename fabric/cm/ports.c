/*
 * A port space is a shared file with a row of words for each port number. A binding is one word,
 * which is ignored once its owner dies. A process writes its word and only then looks for a clash,
 * so two racing binds may both fail but cannot both succeed.
 */
#include "cm/ports.h"

#include "base/hash.h"
#include "base/raw.h"
#include "base/scratch.h"
#include "cm/address.h"
#include "cm/ids.h"
#include "model/files.h"
#include "model/process.h"

#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    ROW_WORDS = 16,
    FIRST_EPHEMERAL = 32768,
    EPHEMERAL_COUNT = 28232,
    SPACE_COUNT = 4,
    NAME_SIZE = 64,
    TCP_PORT_TRIES = 16
};

/* Bits in the low half of a binding. The high half is its owner. */
enum {
    ADDRESS_HASH = 0xffffff,
    IS_V6 = 1 << 24,
    IS_IB = 1 << 25,
    FAMILY = IS_V6 | IS_IB,
    IS_WILDCARD = 1 << 26,
    ONLY_FAMILY = 1 << 27,
    REUSABLE = 1 << 28,
    LISTENING = 1 << 29,
};

struct space {
    _Atomic uint64_t rows[UINT16_MAX + 1][ROW_WORDS]; /* rows[0][0] counts ephemeral ports */
};

/* The default host has a set of ports in each network namespace, as the kernel does. */
static uintmax_t network_namespace(void)
{
    struct stat status;
    return model_my_host()->is_machine && stat("/proc/self/ns/net", &status) == 0 ? status.st_ino
                                                                                  : 0;
}

static unsigned kind_of(uint16_t port_space)
{
    return port_space == RDMA_PS_TCP   ? 0
           : port_space == RDMA_PS_UDP ? 1
           : port_space == RDMA_PS_IB  ? 2
                                       : 3;
}

static void name_file(unsigned host, uint16_t port_space, char name[NAME_SIZE])
{
    snprintf(name, NAME_SIZE, "cm.%u.%u.%jx", host, kind_of(port_space), network_namespace());
}

static _Atomic uint64_t *row_of(unsigned host, uint16_t port_space, uint16_t port)
{
    static struct space *spaces[MODEL_MAX_HOSTS][SPACE_COUNT];
    unsigned kind = kind_of(port_space);
    if (!spaces[host][kind]) {
        char name[NAME_SIZE];
        name_file(host, port_space, name);
        spaces[host][kind] = model_file_map(0, name, sizeof(struct space), true);
        if (!spaces[host][kind])
            return NULL;
    }
    _Atomic uint64_t *row = spaces[host][kind]->rows[port];
    return model_reserve(row, ROW_WORDS * sizeof *row) ? NULL : row;
}

static uint64_t address_bits(const struct cm_address *address)
{
    bool is_scoped = model_ip_is_link_local(address->ip) && !model_my_host()->is_machine;
    return (hash_bytes(is_scoped ? address->scope : 0, &address->ip, sizeof address->ip) &
            ADDRESS_HASH) |
           (address->family == AF_INET6 ? IS_V6 : 0) | (address->family == AF_IB ? IS_IB : 0);
}

static uint64_t word_of(const struct cm_id *id)
{
    const struct cm_address *address = &id->local.address;
    bool only_family = id->only_family_set ? id->only_family : address->family == AF_INET;
    return (uint64_t)model_self << 32 | address_bits(address) |
           (cm_is_wildcard(address) ? IS_WILDCARD : 0) | (only_family ? ONLY_FAMILY : 0) |
           (id->reuse_address ? REUSABLE : 0);
}

/* Returns 0, or the error that the kernel gives for two such bindings. */
static int clash(uint64_t mine, uint64_t other)
{
    if (mine & other & REUSABLE || (mine & other & ONLY_FAMILY && (mine ^ other) & FAMILY))
        return 0;
    if ((mine | other) & IS_WILDCARD)
        return EADDRNOTAVAIL;
    return (mine ^ other) & (FAMILY | ADDRESS_HASH) ? 0 : EADDRINUSE;
}

static int find_clash(_Atomic uint64_t *row, _Atomic uint64_t *mine, bool alone)
{
    for (_Atomic uint64_t *word = row; word < row + ROW_WORDS; word++) {
        uint64_t other = atomic_load(word);
        int error = word == mine || !model_alive(other >> 32) ? 0
                    : alone                                   ? EADDRINUSE
                                                              : clash(*mine, other);
        if (error)
            return error;
    }
    return 0;
}

static int claim(struct cm_id *id, uint16_t port, bool alone)
{
    _Atomic uint64_t *row = row_of(model_my_host()->index, id->port_space, port);
    if (!row)
        return errno;
    for (_Atomic uint64_t *word = row; word < row + ROW_WORDS; word++) {
        uint64_t found = atomic_load(word);
        if (model_alive(found >> 32) || !atomic_compare_exchange_strong(word, &found, word_of(id)))
            continue;
        int error = find_clash(row, word, alone);
        if (error) {
            atomic_store(word, 0);
            return error;
        }
        id->binding = word;
        id->local.address.port = port;
        return 0;
    }
    return EADDRINUSE;
}

static int claim_any(struct cm_id *id)
{
    _Atomic uint64_t *next_port = row_of(model_my_host()->index, id->port_space, 0);
    int error = next_port ? EADDRINUSE : errno;
    for (unsigned i = 0; next_port && error == EADDRINUSE && i < EPHEMERAL_COUNT; i++)
        error = claim(id, FIRST_EPHEMERAL + atomic_fetch_add(next_port, 1) % EPHEMERAL_COUNT, true);
    return error == EADDRINUSE ? EADDRNOTAVAIL : error;
}

/* iWARP runs over TCP, and shares its port numbers. */
static bool needs_tcp_port(const struct cm_id *id)
{
    if (id->port_space != RDMA_PS_TCP || id->local.address.family == AF_IB)
        return false;
    if (cm_port(&id->local))
        return cm_is_iwarp(id);
    MODEL_EACH (device, model_topology()->devices, model_my_host()->devices)
        if (device->is_iwarp)
            return true;
    return false;
}

static int bind_tcp_port(struct cm_id *id, uint16_t *port)
{
    const struct cm_address *address = &id->local.address;
    struct sockaddr_storage name;
    socklen_t length = cm_write_address(address, id->port_space, &name);
    struct model_ip ip;
    int fd = id->tcp_socket = socket(address->family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return errno;
    if (address->port)
        setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    if (address->family == AF_INET6)
        setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &(int){id->only_family}, sizeof(int));
    if (bind(fd, (struct sockaddr *)&name, length) ||
        getsockname(fd, (struct sockaddr *)&name, &length))
        return errno;
    model_ip_from_sockaddr((struct sockaddr *)&name, &ip, port);
    return 0;
}

void cm_release_tcp_port(struct cm_id *id)
{
    if (id->tcp_socket >= 0)
        close(id->tcp_socket);
    id->tcp_socket = -1;
}

static int claim_with_tcp(struct cm_id *id)
{
    int error = EADDRINUSE;
    for (unsigned i = 0; error == EADDRINUSE && i < TCP_PORT_TRIES; i++) {
        uint16_t port = 0;
        if (!(error = bind_tcp_port(id, &port)))
            error = claim(id, port, true);
        if (error)
            cm_release_tcp_port(id);
    }
    return error;
}

int cm_take_port(struct cm_id *id, bool may_listen)
{
    uint16_t port = id->local.address.port;
    int error = port                               ? claim(id, port, false)
                : may_listen && needs_tcp_port(id) ? claim_with_tcp(id)
                                                   : claim_any(id);
    if (!error)
        return 0;
    bool taken = port && (error == EADDRINUSE || error == EADDRNOTAVAIL);
    return cm_refuse(error, "cannot bind %s%s", CM_ADDRESS_TEXT(&id->local.address),
                     taken ? ": another id has it" : "");
}

int cm_listen_on_port(struct cm_id *id)
{
    uint16_t port = id->local.address.port;
    uint64_t bound = atomic_load(id->binding);
    _Atomic uint64_t *row = row_of(model_my_host()->index, id->port_space, port);
    atomic_store(id->binding, bound & ~(uint64_t)REUSABLE);
    int error = row ? find_clash(row, id->binding, false) : ENOMEM;
    const char *user = "another id";
    if (!error && needs_tcp_port(id)) {
        user = "TCP, whose port numbers iWARP shares,";
        if (id->tcp_socket >= 0 || !(error = bind_tcp_port(id, &port)))
            error = listen(id->tcp_socket, 0) ? errno : 0;
    }
    if (!error) {
        atomic_fetch_or(id->binding, LISTENING);
        return 0;
    }
    atomic_store(id->binding, bound);
    cm_release_tcp_port(id);
    return cm_refuse(error, "%s has %s", user, CM_ADDRESS_TEXT(&id->local.address));
}

void cm_release_port(struct cm_id *id)
{
    if (id->binding)
        atomic_store(id->binding, 0);
    id->binding = NULL;
    cm_release_tcp_port(id);
}

static bool word_matches(uint64_t word, const struct cm_end *target)
{
    struct cm_address address = target->address;
    if (address.scope) /* the given scope is an ifindex of the connecting side's host */
        address.scope = target->ifindex;
    uint64_t difference = word ^ address_bits(&address);
    if (!(word & LISTENING) || difference & IS_IB)
        return false;
    if (word & IS_WILDCARD)
        return !(word & ONLY_FAMILY && difference & FAMILY);
    return !(difference & (FAMILY | ADDRESS_HASH));
}

bool cm_listener_matches(const struct cm_id *listener, const struct cm_end *target)
{
    return listener->local.address.port == target->address.port &&
           word_matches(*listener->binding, target);
}

static model_id listener_in(_Atomic uint64_t *row, const struct cm_end *target)
{
    for (unsigned i = 0; row && target->address.port && i < ROW_WORDS; i++) {
        uint64_t word = atomic_load(&row[i]);
        if (word_matches(word, target) && model_alive(word >> 32))
            return word >> 32;
    }
    return 0;
}

model_id cm_find_listener(const struct cm_id *id)
{
    const struct cm_end *target = &id->peer;
    return listener_in(row_of(cm_port(target)->host, id->port_space, target->address.port), target);
}

int cm_read_listener(uint16_t port_space, const struct cm_end *target, model_id *listener)
{
    _Atomic uint64_t row[ROW_WORDS] = {0};
    char name[NAME_SIZE];
    SCRATCH_PATH(path);
    name_file(model_my_host()->index, port_space, name);
    model_file_path(0, name, path);
    *listener = 0;
    int fd = raw_open(path, O_RDONLY | O_NOFOLLOW);
    if (fd < 0)
        return errno == ENOENT ? 0 : errno;
    int error =
        pread(fd, row, sizeof row, (off_t)sizeof row * target->address.port) < 0 ? errno : 0;
    raw_close(fd);
    *listener = listener_in(row, target);
    return error;
}
