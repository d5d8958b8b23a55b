#include "shared/shared.h"

#include "model/explain.h"
#include "model/fabric.h"
#include "model/files.h"
#include "model/wire.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>

struct shared *shared;
char *arena;
struct key_slots *key_slots;

enum {
    GROWTH_BYTES = 4096
};

#define TABLES_BYTES round_up(sizeof(struct shared), CHUNK_BYTES)
#define FILE_BYTES (TABLES_BYTES + (size_t)MAX_CHUNKS * CHUNK_BYTES)
#define SPARSE_BYTES (FILE_BYTES - offsetof(struct shared, accessors))

#define LAYOUT(array) \
    offsetof(struct shared, array), sizeof(shared->array[0]), COUNT_OF(shared->array)

static const struct layout {
    size_t offset, record_bytes;
    uint32_t capacity;
} layouts[TABLE_COUNT] = {
    [TABLE_ACCESSORS] = {LAYOUT(accessors)},
    [TABLE_QPS] = {LAYOUT(qps)},
    [TABLE_KEYS] = {LAYOUT(keys)},
    [TABLE_FILES] = {LAYOUT(files)},
    [TABLE_HOLES] = {LAYOUT(holes)},
    [TABLE_REFERENCES] = {LAYOUT(references)},
    [TABLE_ATTACHMENTS] = {LAYOUT(attachments)},
    [TABLE_USAGES] = {LAYOUT(usages)},
    [TABLE_CHUNKS] = {LAYOUT(chunks)},
};

/* A stranger's key may lead to any slot, so all of them need their pages. */
static int reserve_start(struct shared *file)
{
    int error =
        model_reserve(file, (char *)&file->ports[model_topology()->port_count] - (char *)file);
    if (error || !model_has_wire())
        return error;
    return model_reserve(&file->key_slots, offsetof(struct key_slots, by_record[1]));
}

int shared_attach(void)
{
    if (shared)
        return 0;
    size_t bytes = FILE_BYTES;
    struct shared *file = model_file_map(0, "devices", bytes, true);
    if (!file) {
        model_complain("cannot map the fabric's devices, which take %zu MiB of address space: %s",
                       bytes >> 20, strerror(errno));
        return errno;
    }
    if (reserve_start(file)) {
        munmap(file, bytes);
        return model_refuse(ENOMEM, "the file system under %s is full", model_directory());
    }

    /* A core dump or a leak scan would allocate the whole sparse file. */
    madvise(file, bytes, MADV_DONTDUMP);
    TELL_VALGRIND(MAKE_MEM_NOACCESS, file->accessors, SPARSE_BYTES);
    TELL_VALGRIND(DISABLE_ADDR_ERROR_REPORTING_IN_RANGE, file->accessors, SPARSE_BYTES);
    arena = (char *)file + TABLES_BYTES;
    key_slots = model_has_wire() ? &file->key_slots : NULL;
    shared = file;
    return 0;
}

/* Valgrind warns at exit if it is still told to ignore a range. */
__attribute__((destructor)) static void end_valgrinds_exemption(void)
{
    if (shared)
        TELL_VALGRIND(ENABLE_ADDR_ERROR_REPORTING_IN_RANGE, shared->accessors, SPARSE_BYTES);
}

static _Atomic model_id *owner_at(enum table table, uint32_t index)
{
    const struct layout *layout = &layouts[table];
    return (_Atomic model_id *)((char *)shared + layout->offset + index * layout->record_bytes);
}

void table_release(enum table table, uint32_t index)
{
    *owner_at(table, index) = 0;
    for (uint32_t hint = shared->first_free[table]; index < hint;)
        if (atomic_compare_exchange_weak(&shared->first_free[table], &hint, index))
            break;
}

static void reclaim_dead_records(enum table table, struct reclaim reclaim)
{
    for (uint32_t index = FIRST_RECORD; index < shared->used[table]; index++) {
        _Atomic model_id *owner = owner_at(table, index);
        model_id id = *owner;
        if (!id || model_alive(id) || (reclaim.is_in_use && reclaim.is_in_use(owner, id)) ||
            !cas32(owner, id, model_self))
            continue;
        if (reclaim.clear)
            reclaim.clear(owner);
        table_release(table, index);
    }
}

static bool claim_run(enum table table, uint32_t first, uint32_t count)
{
    for (uint32_t taken = 0; taken < count; taken++) {
        if (cas32(owner_at(table, first + taken), 0, model_self))
            continue;
        while (taken--)
            table_release(table, first + taken);
        return false;
    }
    return true;
}

static uint32_t claim_free(enum table table, uint32_t hint, uint32_t count)
{
    uint32_t used = shared->used[table];
    for (uint32_t index = hint < FIRST_RECORD ? FIRST_RECORD : hint, run = 0; index < used;) {
        run = READ_ONCE(*owner_at(table, index++)) ? 0 : run + 1;
        if (run < count)
            continue;
        if (claim_run(table, index - count, count)) {
            if (count == 1)
                cas32(&shared->first_free[table], hint, index);
            return index - count;
        }
        run = 0;
    }
    return 0;
}

static bool grow(enum table table, uint32_t used, uint32_t count)
{
    const struct layout *layout = &layouts[table];
    /* Each record of TABLE_CHUNKS stands for a whole chunk, so that table grows in small steps. */
    uint32_t step =
        table == TABLE_CHUNKS ? count + FIRST_RECORD : GROWTH_BYTES / layout->record_bytes;
    /* The last index would make QP number 0xffffff, which means multicast. */
    uint32_t wanted = min_u64(used + step + used / 8, layout->capacity - 1);
    if (wanted == used ||
        model_reserve(owner_at(table, used), (wanted - used) * layout->record_bytes))
        return false;
    cas32(&shared->used[table], used, wanted);
    return true;
}

uint32_t table_claim(enum table table, uint32_t count, struct reclaim reclaim)
{
    uint32_t index = claim_free(table, shared->first_free[table], count);
    if (index)
        return index;
    reclaim_dead_records(table, reclaim);
    for (;;) {
        uint32_t used = shared->used[table];
        index = claim_free(table, 0, count);
        if (index || !grow(table, used, count))
            return index;
    }
}
