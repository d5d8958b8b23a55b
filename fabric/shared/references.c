#include "shared/references.h"

static struct reference *records_of(enum table table)
{
    return table == TABLE_REFERENCES ? shared->references : shared->attachments;
}

static void clear_reference(void *record)
{
    ((struct reference *)record)->number = 0;
}

struct reference *reference_add(enum table table, uint32_t number, struct reference_name name)
{
    uint32_t index = table_claim(table, 1, (struct reclaim){.clear = clear_reference});
    if (!index)
        return NULL;
    struct reference *reference = &records_of(table)[index];
    for (size_t i = 0; i < COUNT_OF(name.words); i++)
        reference->name[i] = name.words[i];
    reference->number = number;
    return reference;
}

void reference_drop(enum table table, struct reference *reference)
{
    reference->number = 0;
    table_release(table, reference - records_of(table));
}

uint32_t reference_number(struct reference *reference, struct reference_name name)
{
    model_id owner = reference->owner;
    uint32_t number = reference->number;
    for (size_t i = 0; i < COUNT_OF(name.words); i++)
        if (reference->name[i] != name.words[i])
            return 0;
    return model_alive(owner) && reference->number == number ? number : 0;
}

model_id reference_find(uint32_t number, struct reference_name name)
{
    TABLE_EACH (reference, references, TABLE_REFERENCES) {
        model_id owner = reference->owner;
        if (owner && reference_number(reference, name) == number)
            return owner;
    }
    return 0;
}
