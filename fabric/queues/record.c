#include "queues/record.h"

#include "model/wire.h"
#include "shared/counters.h"
#include "shared/service.h"

#include <string.h>
#include <unistd.h>

enum {
    INDEX_MASK = (1 << QP_INDEX_BITS) - 1,
    BLOCK_RECORDS = 64
};

_Static_assert(sizeof(struct settings) <= SETTINGS_WORDS * sizeof(uint64_t), "settings must fit");

const char *state_name(enum ibv_qp_state state)
{
    static const char *const names[] = {"RESET", "INIT", "RTR", "RTS", "SQD", "SQE", "ERR"};
    return state < COUNT_OF(names) ? names[state] : "an unknown state";
}

const char *type_name(unsigned type)
{
    static const char *const names[] = {
        [IBV_QPT_RC] = "RC",
        [IBV_QPT_UC] = "UC",
        [IBV_QPT_UD] = "UD",
        [IBV_QPT_XRC_SEND] = "XRC_SEND",
        [IBV_QPT_XRC_RECV] = "XRC_RECV",
    };
    return type < COUNT_OF(names) && names[type] ? names[type] : "another type";
}

static uint64_t next_status(uint64_t from, uint32_t number, enum ibv_qp_state state)
{
    bool generation_ends = state == IBV_QPS_RESET || state >= IBV_QPS_ERR;
    generation_ends &= state != status_state(from);
    uint16_t generation = status_generation(from) + generation_ends, version = (from >> 8) + 1;
    return (uint64_t)number << 40 | (uint64_t)generation << 24 | (uint64_t)version << 8 | state;
}

static bool qp_is_in_use(void *record, model_id dead)
{
    (void)dead;
    return record_find_new_owner(record);
}

static void clear_qp(void *record)
{
    record_clear(record);
}

/* With --wire, a process keeps the records that it is not using, in a queue of indexes. */
static struct {
    model_id owner; /* another in a forked child */
    uint32_t first, last;
} spares;

static void (*_Atomic on_new_block)(void);

void record_on_new_block(void (*notify)(void))
{
    on_new_block = notify;
}

static void add_spare(uint32_t index)
{
    shared->qps[index].next_spare = 0;
    *(spares.first ? &shared->qps[spares.last].next_spare : &spares.first) = index;
    spares.last = index;
}

static uint32_t claim_records(uint32_t count)
{
    return table_claim(TABLE_QPS, count, (struct reclaim){qp_is_in_use, clear_qp});
}

/* A program that starts again should not get the numbers that its peers still send to. */
static uint32_t random_on_wire(void)
{
    uint32_t random;
    return model_has_wire() && !getentropy(&random, sizeof(random)) ? random : 0;
}

static uint32_t take_spare(void)
{
    if (spares.owner != model_self || !spares.first) {
        uint32_t block = claim_records(BLOCK_RECORDS);
        if (!block)
            return 0;
        spares.owner = model_self;
        spares.first = 0;
        for (uint32_t i = 0, first = random_on_wire(); i < BLOCK_RECORDS; i++)
            add_spare(block + (first + i) % BLOCK_RECORDS);
        if (on_new_block)
            on_new_block();
    }
    uint32_t index = spares.first;
    spares.first = shared->qps[index].next_spare;
    return index;
}

struct qp_record *record_create(const struct identity *identity)
{
    uint32_t index = model_has_wire() ? take_spare() : claim_records(1);
    if (!index)
        return NULL;
    struct qp_record *record = &shared->qps[index];
    record->type = identity->type;
    record->device = identity->device;
    record->rq = identity->rq;
    record->cq = identity->cq;
    record->pd = identity->pd;
    record->receive_pd = identity->receive_pd;
    record->xrcd = identity->xrcd;
    record->marks = 0;
    record_store(record, &(struct settings){0});

    uint64_t status = record->status;
    uint32_t number =
        status ? status_number(status) + INDEX_MASK + 1 : index | random_on_wire() << QP_INDEX_BITS;
    record->status = next_status(status, number & MASK_24, IBV_QPS_RESET);
    return record;
}

bool record_move(struct qp_record *record, uint64_t from, enum ibv_qp_state state)
{
    return cas64(&record->status, from, next_status(from, status_number(from), state));
}

void record_clear(struct qp_record *record)
{
    for (uint64_t status = record->status; status; status = record->status)
        if (record_move(record, status, STATE_GONE))
            break;
    counters_fold(record);
}

void record_destroy(struct qp_record *record)
{
    record_clear(record);
    if (model_has_wire())
        add_spare(record - shared->qps);
    else
        table_release(TABLE_QPS, record - shared->qps);
}

bool record_find_new_owner(struct qp_record *record)
{
    model_id owner = record->owner;
    uint64_t status = record->status;
    if (!owner || record->type != IBV_QPT_XRC_RECV || status_state(status) == STATE_GONE)
        return false;
    model_id new_owner = reference_find(status_number(status), record_reference_name(record));
    if (new_owner)
        cas32(&record->owner, owner, new_owner);
    return new_owner;
}

struct qp_record *record_find(uint32_t number, uint64_t *status)
{
    if ((number & INDEX_MASK) >= shared->used[TABLE_QPS])
        return NULL;
    struct qp_record *record = &shared->qps[number & INDEX_MASK];
    *status = record->status;
    if (status_number(*status) != number || status_state(*status) == STATE_GONE)
        return NULL;
    return model_alive(record->owner) || record_find_new_owner(record) ? record : NULL;
}

static void notify_users(struct qp_record *record)
{
    uint32_t number = status_number(record->status);
    if (record->type != IBV_QPT_XRC_RECV) {
        service_notify_qp(record->owner, number);
        return;
    }
    TABLE_EACH (reference, references, TABLE_REFERENCES)
        if (reference_number(reference, record_reference_name(record)) == number)
            service_notify_qp(reference->owner, number);
}

void record_fail(struct qp_record *record, uint64_t status, unsigned marks)
{
    for (uint64_t now = record->status; status_generation(now) == status_generation(status);
         now = record->status) {
        if (status_state(now) >= IBV_QPS_ERR)
            return;
        record->marks |= marks;
        if (record_move(record, now, IBV_QPS_ERR))
            notify_users(record);
    }
}

void record_mark(struct qp_record *record, unsigned marks)
{
    record->marks |= marks;
    notify_users(record);
}

void record_load(struct qp_record *record, struct settings *settings)
{
    uint64_t words[SETTINGS_WORDS];
    for (size_t i = 0; i < SETTINGS_WORDS; i++)
        words[i] = ACQUIRE(record->settings[i]);
    memcpy(settings, words, sizeof(*settings));
}

void record_store(struct qp_record *record, const struct settings *settings)
{
    uint64_t words[SETTINGS_WORDS] = {0};
    memcpy(words, settings, sizeof(*settings));
    for (size_t i = 0; i < SETTINGS_WORDS; i++)
        RELEASE(record->settings[i], words[i]);
}
