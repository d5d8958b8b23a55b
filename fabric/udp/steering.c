#include "udp/steering.h"

#include "base/raw.h"
#include "model/explain.h"
#include "model/wire.h"
#include "queues/record.h"
#include "udp/members.h"

#include <errno.h>
#include <linux/filter.h>
#include <stdlib.h>
#include <sys/random.h>

enum {
    ROUND_INTERVAL_NS = 200 * MS,
    REPAIR_INTERVAL_NS = 20 * MS,
    MAX_INSTRUCTIONS = 1024, /* it must fit in net.core.optmem_max, which can be 20 KiB */
    QPN_WORD = 4             /* the offset of the BTH's word that ends with the destination QP */
};

/* A datagram's first byte is its opcode. RoCE leaves these two to manufacturers. */
#define PROBE_OPCODE 0xfe000000U
#define DOCTOR_OPCODE 0xff000000U

struct index_probe {
    uint32_t mark, index; /* big-endian, for the program */
    uint64_t secret;      /* only members know it */
    uint64_t round;
};

_Atomic bool steering_is_shared;

static uint32_t round_learnt;

struct program {
    unsigned short length;
    struct sock_filter code[MAX_INSTRUCTIONS];
};

static void emit(struct program *program, uint16_t code, uint32_t value, uint8_t if_true,
                 uint8_t if_false)
{
    program->code[program->length++] = (struct sock_filter){code, if_true, if_false, value};
}

/* Return @index if the accumulator is below @end. */
static void emit_range(struct program *program, uint32_t end, uint32_t index)
{
    emit(program, BPF_JMP | BPF_JGE, end, 1, 0);
    emit(program, BPF_RET | BPF_K, index, 0, 0);
}

/* One range for each run of records with one owner. Records without one join a neighbour. */
static void emit_owners(struct program *program, uint32_t own_index)
{
    model_id current = 0;
    uint32_t index = own_index;
    TABLE_EACH (record, qps, TABLE_QPS) {
        model_id owner = record->owner;
        struct port_member *member = owner == current ? NULL : members_find(owner);
        if (!member)
            continue;
        if (current)
            emit_range(program, record - shared->qps, index);
        if (program->length + 3 > MAX_INSTRUCTIONS) {
            index = own_index; /* it forwards the rest */
            break;
        }
        current = owner;
        index = member->index;
    }
    emit(program, BPF_RET | BPF_K, index, 0, 0);
}

static void build(struct program *program)
{
    uint32_t own_index = members_self()->index;
    program->length = 0;
    emit(program, BPF_LD | BPF_W | BPF_ABS, 0, 0, 0);
    emit(program, BPF_JMP | BPF_JEQ, port_table->probe_mark, 0, 2);
    emit(program, BPF_LD | BPF_W | BPF_ABS, offsetof(struct index_probe, index), 0, 0);
    emit(program, BPF_RET | BPF_A, 0, 0, 0);
    emit(program, BPF_JMP | BPF_JGE, DOCTOR_OPCODE, 0, 1);
    emit(program, BPF_RET | BPF_K, own_index, 0, 0);
    emit(program, BPF_LD | BPF_W | BPF_ABS, QPN_WORD, 0, 0);
    emit(program, BPF_ALU | BPF_AND, (1 << QP_INDEX_BITS) - 1, 0, 0);
    emit_range(program, FIRST_RECORD, own_index);
    emit_owners(program, own_index);
}

/* Repeat after a change, since this program may have replaced a newer one. */
static void install(void)
{
    static _Atomic bool has_explained;
    struct program *program = malloc(sizeof *program);
    for (uint32_t seen = ++port_table->changes; program; seen = port_table->changes) {
        build(program);
        struct sock_fprog filter = {program->length, program->code};
        if (syscall(SYS_setsockopt, udp_socket, SOL_SOCKET, SO_ATTACH_REUSEPORT_CBPF, &filter,
                    sizeof filter) &&
            !atomic_exchange(&has_explained, true))
            model_refuse(errno, "wire: the kernel does not steer packets, so processes that share "
                                "the address forward them to each other, which is slower");
        if (seen == port_table->changes)
            break;
    }
    free(program);
}

/* Sockets of dead processes may still be in the group, and so an index may exceed the count. */
static uint32_t count_indexes(void)
{
    uint32_t count = members_count();
    for (uint32_t slot = 0; slot < port_table->slots_used; slot++)
        if (model_alive(port_table->slots[slot].id))
            count = max_u64(count, port_table->slots[slot].index + 1);
    return count;
}

/* A probe for an index past the last goes to any socket, but only after that socket's own. */
static void start_round(void)
{
    install();
    struct udp_route self = {.address = model_wire_address()};
    struct index_probe probe = {htobe32(port_table->probe_mark), 0, port_table->probe_secret,
                                ++port_table->round};
    for (uint32_t index = 0, count = count_indexes(); index < count; index++) {
        probe.index = htobe32(index);
        udp_send(&self, ROCE_UDP_PORT, (struct datagram){&probe, sizeof probe, 0}, MSG_DONTWAIT);
    }
}

static void steer_new_block(void)
{
    if (udp_socket >= 0 && members_count() > 1)
        install();
}

void steering_start(unsigned socket_count)
{
    uint64_t random[2] = {0};
    syscall(SYS_getrandom, random, sizeof random, 0);
    cas32(&port_table->probe_mark, 0, PROBE_OPCODE | (random[0] & MASK_24));
    cas64(&port_table->probe_secret, 0, random[1]);
    record_on_new_block(steer_new_block);

    members_self()->index = socket_count - 1;
    steering_is_shared = socket_count > 1 || members_count() > 1;
    if (steering_is_shared)
        start_round();
    else
        install(); /* a program that takes the port later then gets none of our packets */
}

void steering_keep_up(void)
{
    if (!is_due(&port_table->last_round_ns, ROUND_INTERVAL_NS))
        return;
    if (count_indexes() > 1) {
        start_round();
    } else {
        steering_is_shared = false;
        install();
    }
}

void steering_repair(void)
{
    steering_is_shared = true;
    if (is_due(&port_table->last_round_ns, REPAIR_INTERVAL_NS))
        start_round();
}

bool steering_take_probe(struct datagram datagram)
{
    struct index_probe probe;
    if (datagram.size != sizeof probe)
        return false;
    memcpy(&probe, datagram.bytes, sizeof probe);
    if (probe.secret != port_table->probe_secret || be32toh(probe.mark) != port_table->probe_mark)
        return false;
    steering_is_shared = true;
    if (probe.round != port_table->round || probe.round == round_learnt)
        return true;
    round_learnt = probe.round;
    if (atomic_exchange(&members_self()->index, be32toh(probe.index)) != be32toh(probe.index))
        install();
    return true;
}
