#include "packet/final_table.h"

#include "base/checkers.h"
#include "base/raw.h"
#include "model/files.h"
#include "model/process.h"
#include "model/wire.h"
#include "packet/capture.h"

#include <errno.h>
#include <sys/mman.h>
#include <time.h>

enum {
    CAPACITY = 1 << 18,
    MAX_BYTES = BTH_BYTES + 8 + 256, /* a management datagram */
    REPEATS = 3,                     /* nobody is left to retransmit */
    REPEAT_PAUSE_NS = MS,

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
    /* A leak scan would allocate the whole sparse file. */
    TELL_VALGRIND(MAKE_MEM_NOACCESS, file->entries, sizeof file->entries);
    table = file;
    return 0;
}

static struct final_packet *entry_at(uint32_t index)
{
    TELL_VALGRIND(MAKE_MEM_DEFINED, &table->entries[index], sizeof(struct final_packet));
    return &table->entries[index];
}

int final_table_open(void)
{
    return map_table(true);
}

void final_table_close(void)
{
    if (table)
        munmap(table, sizeof *table);
    table = NULL;
}

struct final_packet *final_table_claim(void)
{
    uint32_t hint = table ? table->first_free : CAPACITY;
    for (uint32_t index = hint; index < CAPACITY; index++) {
        struct final_packet *entry = entry_at(index);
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

/* Returns whether the entry is one of @owner that is still to be sent. */
static bool load(struct final_packet *entry, model_id owner, struct stored_packet *copy)
{
    uint64_t state = entry->state;
    if (state >> 32 != owner || !(state & IS_UNSENT))
        return false;
    *copy = entry->copies[state & SECOND_IS_CURRENT];
    return cas64(&entry->state, state, state) && copy->size <= MAX_BYTES;
}

static void send_copy(int fd, model_id owner, uint16_t source_port, struct stored_packet *copy)
{
    struct frame_route route = socket_frame_route(&copy->to, source_port);
    struct datagram datagram = {copy->bytes, copy->size + ICRC_BYTES, 0};
    icrc_append(&route.ip, copy->bytes, copy->size);
    if (model_is_captured(owner)) {
        struct capture_batch batch = {.peer = owner, .is_only_for_peer = true};
        capture_add_datagram(&batch, &route, datagram.bytes, datagram.size);
        capture_flush(&batch);
    }
    socket_send_to(fd, &copy->to, ROCE_UDP_PORT, datagram, 0);
}

/* The last turn marks them as sent, unless the owner still runs and has replaced them since. */
static bool send_turn(int fd, model_id owner, bool management, bool is_last)
{
    uint16_t source_port = socket_port(fd);
    bool has_sent = false, has_link = socket_link_is_up() && !model_wire_loses_all();
    for (uint32_t index = 0; index < table->used; index++) {
        struct final_packet *entry = entry_at(index);
        uint64_t state = entry->state;
        struct stored_packet copy;
        if (!load(entry, owner, &copy) || copy.is_management != management)
            continue;
        if (has_link)
            send_copy(fd, owner, source_port, &copy);
        if (is_last)
            cas64(&entry->state, state, state & ~(uint64_t)IS_UNSENT);
        has_sent = true;
    }
    return has_sent;
}

static void send_kind(int fd, model_id owner, bool management)
{
    for (int turn = 1; send_turn(fd, owner, management, turn == REPEATS) && turn < REPEATS; turn++)
        syscall(SYS_ppoll, NULL, 0, &(struct timespec){.tv_nsec = REPEAT_PAUSE_NS}, NULL, 0);
}

/* Any source port will do. A disconnection goes last, since it flushes what awaits an ACK. */
static bool send_all_of(model_id owner)
{
    int fd = socket_create();
    if (fd < 0)
        return false;
    bool is_bound = !socket_bind(fd, 0);
    if (is_bound) {
        send_kind(fd, owner, false);
        send_kind(fd, owner, true);
    }
    raw_close(fd);
    return is_bound;
}

void final_table_send_for_dead(void)
{
    if (!model_has_wire() || map_table(false))
        return;
    for (uint32_t index = 0; index < table->used; index++) {
        struct final_packet *entry = entry_at(index);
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
        uint64_t state = entry_at(index)->state;
        if (state >> 32 == model_self && state & IS_UNSENT) {
            send_all_of(model_self);
            return;
        }
    }
}
