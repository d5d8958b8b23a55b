/* Numbers as people type them: 106, 0x6a, 64K, 1.5 MiB, 10s, 500ms. */
#pragma once

#include "base/util.h"

/* What a number with no suffix counts, and what the result is in. */
enum vbi_unit {
    VBI_UNIT_NONE,
    VBI_UNIT_BYTES,
    VBI_UNIT_NS,
    VBI_UNIT_US,
    VBI_UNIT_MS,
};

/*
 * Read the @len characters at @text. Blanks around them and letter case do not matter. K, M and G
 * are powers of 1,024, with or without B or iB. A fraction needs a suffix, and is rounded down.
 */
bool vbi_quantity_parse(const char *text, size_t len, enum vbi_unit unit, uint64_t *value);

/* Move *@text past its leading blanks, and give what is left of @len without the trailing ones. */
size_t vbi_trim(const char **text, size_t len);

/* Whether the @len characters at @text are @word, in any letter case. */
bool vbi_is_word(const char *text, size_t len, const char *word);
