#include "packet/final_table.h"

#include "base/raw.h"
#include "model/files.h"
#include "model/process.h"
#include "model/wire.h"
#include "packet/icrc.h"

#include <errno.h>
#include <sys/mman.h>

enum {
    CAPACITY = 1 << 18,
    MAX_BYTES = BTH_BYTES + 8 + 256, /* a management datagram */
    REPEATS = 3,                     /* nobody is left to retransmit */

    /* The low half of an entry's state. The high half is its owner, and 0 means that it is free. */
    SECOND_IS_CURRENT = 1 << 0,
    IS_UNSENT = 1 << 1,
    VERSION_STEP = 1 << 2
};

struct stored_packet {
    struct udp_route to;
    bool is_management;
    uint16_t size;
    uint8_t bytes[MAX_BYTES + ICRC_BYTES];
};

/* The owner writes the copy that is not current, so it may die at any point. */
struct final_packet {
    _Alignas(CACHE_LINE) _Atomic uint64_t state;
    struct stored_packet copies[2];
};

static struct table {
    _Atomic uint32_t used;       /* entries that have their pages */
    _Atomic uint32_t first_free; /* only a hint */
    struct final_packet entries[CAPACITY];
} * table;

static int map_table(bool create)
{
    if (table)
        return 0;
    struct table *file = model_file_map(0, "final-packets", sizeof *file, create);
    if (!file)
        return errno;
    if (model_reserve(file, offsetof(struct table, entries))) {
        munmap(file, sizeof *file);
        return ENOMEM;
    }
    table = file;
    return 0;
}

int final_table_open(void)
{
    return map_table(true);
}

struct final_packet *final_table_claim(void)
{
    uint32_t hint = table ? table->first_free : CAPACITY;
    for (uint32_t index = hint; index < CAPACITY; index++) {
        struct final_packet *entry = &table->entries[index];
        if (index == table->used) {
            if (model_reserve(entry, sizeof *entry))
                return NULL;
            cas32(&table->used, index, index + 1);
        }
        if (!entry->state && cas64(&entry->state, 0, (uint64_t)model_self << 32)) {
            cas32(&table->first_free, hint, index + 1);
            return entry;
        }
    }
    return NULL;
}

static void release_if_unchanged(struct final_packet *entry, uint64_t state)
{
    if (!cas64(&entry->state, state, 0))
        return;
    uint32_t index = entry - table->entries;
    for (uint32_t hint = table->first_free; index < hint;)
        if (atomic_compare_exchange_weak(&table->first_free, &hint, index))
            break;
}

void final_table_release(struct final_packet *entry)
{
    uint64_t state = entry->state;
    if (state >> 32 == model_self) /* not so for an entry that a forked child inherited */
        release_if_unchanged(entry, state);
}

bool final_table_store(struct final_packet *entry, const struct udp_route *to,
                       const struct packet *packet)
{
    size_t size = packet_size(packet);
    if (size > MAX_BYTES)
        return false;
    uint32_t next = ((READ_ONCE(entry->state) + VERSION_STEP) ^ SECOND_IS_CURRENT) | IS_UNSENT;
    struct stored_packet *copy = &entry->copies[next & SECOND_IS_CURRENT];
    copy->to = *to;
    copy->is_management = packet->dest_qpn == MANAGEMENT_QPN;
    copy->size = size;
    packet_write(packet, copy->bytes);
    RELEASE(entry->state, (uint64_t)model_self << 32 | next);
    return true;
}

/* One turn of sending. It takes any free port, since only the destination's must be 4791. */
struct sender {
    model_id owner;
    int fd;
    struct icrc_headers headers;
};

static bool open_socket(struct sender *sender)
{
    sender->fd = socket_create();
    if (sender->fd < 0)
        return false;
    if (socket_bind(sender->fd, 0)) {
        raw_close(sender->fd);
        return false;
    }
    sender->headers = (struct icrc_headers){.source = model_wire_address(),
                                            .source_port = socket_port(sender->fd)};
    return true;
}

static void send_entry(struct sender *sender, struct final_packet *entry, bool management)
{
    uint64_t state = entry->state;
    if (state >> 32 != sender->owner || !(state & IS_UNSENT))
        return;
    struct stored_packet copy = entry->copies[state & SECOND_IS_CURRENT];
    atomic_thread_fence(memory_order_acquire);
    if (entry->state != state || copy.is_management != management || copy.size > MAX_BYTES)
        return;
    sender->headers.destination = copy.to.address;
    icrc_append(&sender->headers, copy.bytes, copy.size);
    struct datagram datagram = {copy.bytes, copy.size + ICRC_BYTES, 0};
    for (unsigned i = 0; i < REPEATS && socket_link_is_up() && !model_wire_loses_all(); i++)
        socket_send(sender->fd, &copy.to, ROCE_UDP_PORT, datagram, 0);
    cas64(&entry->state, state, state & ~(uint64_t)IS_UNSENT);
}

/* Acknowledgements go first, because a disconnection flushes the requests that wait for them. */
static bool send_all_of(model_id owner)
{
    struct sender sender = {.owner = owner};
    if (!open_socket(&sender))
        return false;
    for (uint32_t index = 0; index < table->used; index++)
        send_entry(&sender, &table->entries[index], false);
    for (uint32_t index = 0; index < table->used; index++)
        send_entry(&sender, &table->entries[index], true);
    raw_close(sender.fd);
    return true;
}

void final_table_send_for_dead(void)
{
    if (!model_has_wire() || map_table(false))
        return;
    for (uint32_t index = 0; index < table->used; index++) {
        struct final_packet *entry = &table->entries[index];
        model_id owner = entry->state >> 32;
        if (!owner || model_alive(owner) || (entry->state & IS_UNSENT && !send_all_of(owner)))
            continue;
        uint64_t state = entry->state;
        if (state >> 32 == owner)
            release_if_unchanged(entry, state);
    }
}

void final_table_send_own(void)
{
    for (uint32_t index = 0; table && index < table->used; index++) {
        uint64_t state = table->entries[index].state;
        if (state >> 32 == model_self && state & IS_UNSENT) {
            send_all_of(model_self);
            return;
        }
    }
}
