#include "shared/holds.h"

static struct hold *records_of(enum table table)
{
    return table == TABLE_HOLDS ? shared->holds : shared->attachments;
}

static void clear_hold(void *record)
{
    ((struct hold *)record)->number = 0;
}

struct hold *hold_take(enum table table, uint32_t number, struct hold_name name)
{
    uint32_t index = table_claim(table, 1, (struct reclaim){.clear = clear_hold});
    if (!index)
        return NULL;
    struct hold *hold = &records_of(table)[index];
    for (size_t i = 0; i < COUNT_OF(name.words); i++)
        hold->name[i] = name.words[i];
    hold->number = number;
    return hold;
}

void hold_release(enum table table, struct hold *hold)
{
    hold->number = 0;
    table_release(table, hold - records_of(table));
}

uint32_t hold_number(struct hold *hold, struct hold_name name)
{
    model_id owner = hold->owner;
    uint32_t number = hold->number;
    for (size_t i = 0; i < COUNT_OF(name.words); i++)
        if (hold->name[i] != name.words[i])
            return 0;
    return model_alive(owner) && hold->number == number ? number : 0;
}

model_id hold_find(uint32_t number, struct hold_name name)
{
    TABLE_EACH (hold, holds, TABLE_HOLDS) {
        model_id owner = hold->owner;
        if (owner && hold_number(hold, name) == number)
            return owner;
    }
    return 0;
}
