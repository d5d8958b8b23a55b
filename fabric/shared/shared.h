/*
 * The file of records for all of a fabric's devices. Every process maps all of it.
 *
 * It is sparse, and gets pages as its tables grow. A record never changes its type, so a stale
 * pointer to one is safe to read. Its first field is its owner, who claimed it by compare-and-swap.
 * After the owner dies, whoever next needs room reclaims it. There is no lock.
 */
#ifndef FABRIC_SHARED_SHARED_H
#define FABRIC_SHARED_SHARED_H

#include "base/thread.h"
#include "model/process.h"

enum {
    QP_INDEX_BITS = 18,
    KEY_INDEX_BITS = 20,
    KEY_INDEX_MASK = (1 << KEY_INDEX_BITS) - 1,
    MAX_ACCESSORS = 1 << 16,
    MAX_FILES = 1 << 16,
    MAX_HOLES = 1 << 20,
    MAX_REFERENCES = 1 << 18,
    MAX_ATTACHMENTS = 1 << 16,
    MAX_USAGES = 1 << 16,
    USAGE_KINDS = 12,
    CHUNK_BYTES = 16 << 10,
    MAX_CHUNKS = 1 << 17,
    QP_BUCKETS = 256,
    ATOMIC_USES = 512,
    SETTINGS_WORDS = 8,
    FIRST_RECORD = 2 /* 0 means none, and QP 1 is special on a card */
};

/* The words through which peers signal a process. */
struct member {
    _Alignas(CACHE_LINE) _Atomic uint32_t tasks;   /* enum service_task; a futex */
    _Atomic uint32_t has_orphans;                  /* a receive is claimed but will not complete */
    _Atomic uint64_t atomics_holder;               /* a lock: see memory/copy.c */
    _Atomic uint64_t changed_qps[QP_BUCKETS / 64]; /* a bit for each changed bucket */
};

enum proxy_state {
    PROXY_IDLE,
    PROXY_REQUESTED,
    PROXY_RUNNING,
    PROXY_FINISHED
};

/* A copy or atomic that an accessor asks the target process to do for it (memory/proxy.h). */
struct proxy_request {
    _Atomic uint32_t state; /* a futex */
    _Atomic uint32_t kind, buffer, length;
    _Atomic uint64_t address, operand, swap;
};

/* A thread, and what it is doing in another process's queues and memory (remote_access.h). */
struct accessor {
    _Alignas(2 * CACHE_LINE) _Atomic model_id owner;
    _Atomic uint32_t sequence; /* odd during an access */
    _Atomic uint32_t revoked;  /* the sequence of an access that must stop */
    _Atomic model_id target;
    _Atomic uint32_t number, key, epoch;
    _Atomic int32_t thread;
    struct {
        _Atomic uint64_t base, length;
    } remote[2]; /* a struct iovec */
    struct proxy_request proxy;
};

/* Withdraw the proxy request unless it has been started. Returns whether it was withdrawn. */
static inline bool proxy_cancel(struct accessor *accessor)
{
    return cas32(&accessor->proxy.state, PROXY_REQUESTED, PROXY_IDLE);
}

struct traffic {
    _Atomic uint64_t packets_out, bytes_out, packets_in, bytes_in;
};

/* A queue pair or an XRC receive queue, as senders see it (record.h). */
struct qp_record {
    _Alignas(CACHE_LINE) _Atomic model_id owner;
    _Atomic uint32_t marks; /* enum mark; they stay until RESET */
    _Atomic uint64_t status;
    _Atomic uint64_t pd, receive_pd, xrcd;
    _Atomic uint32_t type, device;
    _Atomic uint32_t rq, cq; /* offsets in the arena, or 0 */
    _Alignas(CACHE_LINE) _Atomic uint64_t settings[SETTINGS_WORDS];
    _Alignas(CACHE_LINE) _Atomic uint64_t expected_psn; /* only the peer writes this cache line */
    _Alignas(CACHE_LINE) struct traffic traffic;        /* only the owner writes this one */
    _Atomic uint32_t traffic_from, traffic_to;          /* port indexes */
    uint32_t next_spare;                                /* see record.c */
};

/* A memory region or window (keys.h). */
struct key_record {
    _Alignas(CACHE_LINE) _Atomic model_id owner;
    _Atomic uint32_t key;        /* 0 while it grants nothing */
    _Atomic uint32_t generation; /* grows after each grant has ended */
    _Atomic uint16_t access, file;
    union {
        _Atomic uint32_t region;     /* for a window */
        _Atomic uint32_t first_hole; /* for a region */
    };
    _Atomic uint32_t only_qp; /* for a type 2 window */
    _Atomic uint64_t pd, iova, length, address, file_offset;
};

/* What leads from a random key to its record (random_keys.h). */
struct key_slots {
    _Atomic uint32_t key_count;
    _Atomic uint32_t records[1 << KEY_INDEX_BITS];   /* by slot: a stamp and an index */
    _Atomic uint32_t by_record[1 << KEY_INDEX_BITS]; /* the slot of its last key */
};

/* A part of a region that has lost its pages (holes.h). */
struct hole_record {
    _Alignas(CACHE_LINE / 2) _Atomic model_id owner;
    _Atomic uint32_t next, cause;
    _Atomic uint64_t start, end;
};

/* A file that backs memory regions, and that peers may map (memory/views.h). */
struct file_record {
    _Alignas(CACHE_LINE) _Atomic model_id owner;
    _Atomic int32_t fd;
    _Atomic uint64_t serial; /* 0 once it is withdrawn */
    _Atomic uint64_t file_system, inode, size;
};

/* A process's reference to an XRC domain, an XRC QP or a multicast group (references.h). */
struct reference {
    _Atomic model_id owner;
    _Atomic uint32_t number; /* 0 while the rest is not filled in */
    _Atomic uint64_t name[3];
};

/* How many objects of each kind one open context has, for the card's quotas. */
struct usage {
    _Alignas(CACHE_LINE) _Atomic model_id owner;
    _Atomic model_id user; /* unlike the owner, unchanged while it is being reclaimed */
    _Atomic uint64_t card; /* 0 while the rest is not filled in */
    _Atomic uint32_t counts[USAGE_KINDS];
};

struct port_record {
    _Alignas(CACHE_LINE) struct traffic traffic;
    _Atomic uint32_t bad_pkeys, bad_qkeys;
    _Atomic uint64_t sending_until_ns, receiving_until_ns; /* see slow_motion.c */
};

enum table {
    TABLE_ACCESSORS,
    TABLE_QPS,
    TABLE_KEYS,
    TABLE_FILES,
    TABLE_HOLES,
    TABLE_REFERENCES,
    TABLE_ATTACHMENTS,
    TABLE_USAGES,
    TABLE_CHUNKS,
    TABLE_COUNT
};

struct shared {
    _Alignas(CACHE_LINE) _Atomic uint32_t used[TABLE_COUNT]; /* records that have their pages */
    _Alignas(CACHE_LINE) _Atomic uint32_t epoch;
    _Alignas(CACHE_LINE) _Atomic uint32_t first_free[TABLE_COUNT]; /* only a hint */
    _Atomic uint64_t serial;
    _Atomic uint32_t channel_count;
    _Atomic uint64_t atomic_uses[ATOMIC_USES][2]; /* see strict/hazards.c */
    struct port_record ports[MODEL_MAX_PORTS];
    struct member members[MODEL_MAX_PROCESSES];
    struct accessor accessors[MAX_ACCESSORS];
    struct qp_record qps[1 << QP_INDEX_BITS];
    struct key_record keys[1 << KEY_INDEX_BITS];
    struct key_slots key_slots;
    struct file_record files[MAX_FILES];
    struct hole_record holes[MAX_HOLES];
    struct reference references[MAX_REFERENCES];
    struct reference attachments[MAX_ATTACHMENTS];
    struct usage usages[MAX_USAGES];
    _Atomic model_id chunks[MAX_CHUNKS]; /* the owner of each chunk of the arena */
};

extern struct shared *shared;
extern char *arena;
extern struct key_slots *key_slots; /* NULL unless the fabric has a wire */

/* Map the file. Returns 0 or an errno value. Needs the control lock. */
int shared_attach(void);

/* A number that the fabric has not given out before, and never 0. */
static inline uint64_t shared_serial(void)
{
    return ++shared->serial;
}

static inline struct member *member_of(model_id id)
{
    return &shared->members[model_slot(id)];
}

static inline void *arena_at(uint32_t offset)
{
    return offset ? arena + offset : NULL;
}

static inline uint32_t arena_offset(const void *block)
{
    return block ? (const char *)block - arena : 0;
}

/* How to reclaim a record whose owner has died. Either function may be NULL. */
struct reclaim {
    bool (*is_in_use)(void *record, model_id dead);
    void (*clear)(void *record);
};

/* Claim @count adjacent records. Returns the index of the first, or 0 if there is no room. */
uint32_t table_claim(enum table table, uint32_t count, struct reclaim reclaim);
void table_release(enum table table, uint32_t index);

#define TABLE_EACH(item, array, table)                                      \
    for (__typeof__(&shared->array[0]) item = &shared->array[FIRST_RECORD]; \
         (item) < &shared->array[ACQUIRE(shared->used[table])]; (item)++)

#endif
