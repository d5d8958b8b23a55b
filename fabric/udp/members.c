#include "udp/members.h"

#include "base/base.h"
#include "model/files.h"
#include "model/wire.h"
#include "packet/holders.h"

#include <errno.h>
#include <sys/stat.h>

struct port_table *port_table;

int members_join(int fd)
{
    struct stat status;
    uint32_t slots = model_slot(model_self) + 1;
    if (!port_table && !(port_table = model_file_map(0, "port-members", sizeof *port_table, true)))
        return errno;
    if (model_reserve(port_table, (char *)&port_table->slots[slots] - (char *)port_table) ||
        fstat(fd, &status))
        return errno;
    for (uint32_t used = port_table->slots_used; used < slots; used = port_table->slots_used)
        cas32(&port_table->slots_used, used, slots);

    /* A process counts as dead some time before the kernel closes its socket. */
    struct port_member *self = members_self();
    port_table
        ->retired_sockets[port_table->retired_count++ % COUNT_OF(port_table->retired_sockets)] =
        self->socket;
    self->socket = status.st_ino;
    self->index = 0;
    self->has_forwarded = self->is_stalled = false;
    self->id = model_self;
    return 0;
}

void members_leave(void)
{
    members_self()->id = 0;
}

struct port_member *members_find(model_id id)
{
    struct port_member *member = &port_table->slots[model_slot(id)];
    return model_slot(id) < port_table->slots_used && member->id == id && model_alive(id) ? member
                                                                                          : NULL;
}

unsigned members_count(void)
{
    unsigned count = 0;
    for (uint32_t slot = 0; slot < port_table->slots_used; slot++)
        count += model_alive(port_table->slots[slot].id);
    return count;
}

static bool is_ours(uint64_t socket)
{
    for (uint32_t slot = 0; slot < port_table->slots_used; slot++)
        if (port_table->slots[slot].socket == socket)
            return true;
    for (size_t i = 0; i < COUNT_OF(port_table->retired_sockets); i++)
        if (port_table->retired_sockets[i] == socket)
            return true;
    return false;
}

static void count_socket(const struct port_holder *holder, void *context)
{
    int *count = context;
    *count = *count < 0 || !is_ours(holder->inode) ? -1 : *count + 1;
}

int members_count_sockets(void)
{
    int count = 0;
    struct model_ip address = model_wire_address();
    port_holders_each(model_ip_family(address), address, count_socket, &count);
    return count;
}
