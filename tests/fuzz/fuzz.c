#include "fuzz.h"

#include <verbena/base.h>

void *exact_copy(const void *bytes, size_t len)
{
    void *copy = malloc(len ? len : 1);
    CHECK(copy);
    return len ? memcpy(copy, bytes, len) : copy;
}

char *input_text(const uint8_t *bytes, size_t len)
{
    char *text = strndup(len ? (const char *)bytes : "", len);
    CHECK(text);
    return text;
}

bool is_plain(const char *text)
{
    for (; *text; text++)
        if (*text < ' ' || *text > '~')
            return false;
    return true;
}

bool failed_as(int rc, const char *id)
{
    return rc < 0 && strcmp(vb_error_id(), id) == 0 && *vb_error();
}
