#include "fuzz.h"

#include <stdio.h>
#include <verbena/base.h>

void fuzz_fail(const char *file, int line, const char *condition)
{
    fprintf(stderr, "%s:%d: %s is false; the last failure was: %s\n", file, line, condition,
            vb_error());
    abort();
}

void *exact_copy(const void *bytes, size_t len)
{
    void *copy = malloc(len ? len : 1);
    REQUIRE(copy);
    return len ? memcpy(copy, bytes, len) : copy;
}

char *input_text(const uint8_t *bytes, size_t len)
{
    char *text = strndup(len ? (const char *)bytes : "", len);
    REQUIRE(text);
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
