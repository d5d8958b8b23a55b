#include "base/quantity.h"

#include <ctype.h>

#define SECOND_NS (1000 * VBI_MS)

enum {
    FRACTION_SCALE_MAX = 1000000 /* further digits are ignored, so that no product overflows */
};

struct suffix {
    const char *name;
    uint64_t factor;
};

static const struct suffix sizes[] = {{"B", 1},         {"K", 1 << 10}, {"KB", 1 << 10},
                                      {"KiB", 1 << 10}, {"M", 1 << 20}, {"MB", 1 << 20},
                                      {"MiB", 1 << 20}, {"G", 1 << 30}, {"GB", 1 << 30},
                                      {"GiB", 1 << 30}, {NULL, 0}};

static const struct suffix times[] = {{"ns", 1},
                                      {"us", VBI_US},
                                      {"\u00b5s", VBI_US},
                                      {"ms", VBI_MS},
                                      {"s", SECOND_NS},
                                      {"sec", SECOND_NS},
                                      {"m", 60 * SECOND_NS},
                                      {"min", 60 * SECOND_NS},
                                      {"h", 3600 * SECOND_NS},
                                      {NULL, 0}};

static const struct {
    const struct suffix *suffixes;
    uint64_t factor;
} units[] = {
    [VBI_UNIT_NONE] = {NULL, 1},     [VBI_UNIT_BYTES] = {sizes, 1},   [VBI_UNIT_NS] = {times, 1},
    [VBI_UNIT_US] = {times, VBI_US}, [VBI_UNIT_MS] = {times, VBI_MS},
};

size_t vbi_trim(const char **text, size_t len)
{
    for (; len && isspace((unsigned char)**text); len--)
        ++*text;
    while (len && isspace((unsigned char)(*text)[len - 1]))
        len--;
    return len;
}

bool vbi_is_word(const char *text, size_t len, const char *word)
{
    return strlen(word) == len && strncasecmp(text, word, len) == 0;
}

static unsigned digit_value(char digit)
{
    if (isdigit((unsigned char)digit))
        return digit - '0';
    return isxdigit((unsigned char)digit) ? (digit | 0x20) - 'a' + 10 : UINT8_MAX;
}

/* False if there is no digit, or the number is too large. */
static bool read_digits(const char **at, const char *end, unsigned base, uint64_t *value)
{
    const char *start = *at;
    for (*value = 0; *at < end && digit_value(**at) < base; ++*at)
        if (__builtin_mul_overflow(*value, base, value) ||
            __builtin_add_overflow(*value, digit_value(**at), value))
            return false;
    return *at > start;
}

/* 0 if @unit has no such suffix. */
static uint64_t factor_of(const char *text, size_t len, enum vbi_unit unit)
{
    len = vbi_trim(&text, len);
    for (const struct suffix *suffix = units[unit].suffixes; suffix && suffix->name; suffix++)
        if (vbi_is_word(text, len, suffix->name))
            return suffix->factor;
    return 0;
}

bool vbi_quantity_parse(const char *text, size_t len, enum vbi_unit unit, uint64_t *value)
{
    len = vbi_trim(&text, len);
    const char *at = text, *end = text + len;
    if (len > 2 && vbi_is_word(text, 2, "0x")) {
        at += 2;
        return read_digits(&at, end, 16, value) && at == end;
    }
    if (!read_digits(&at, end, 10, value))
        return false;
    if (at == end)
        return true;

    uint64_t fraction = 0, scale = 1;
    if (*at == '.')
        for (at++; at < end && isdigit((unsigned char)*at); at++)
            if (scale < FRACTION_SCALE_MAX) {
                fraction = 10 * fraction + digit_value(*at);
                scale *= 10;
            }
    uint64_t factor = factor_of(at, end - at, unit);
    if (!factor || __builtin_mul_overflow(*value, factor, value) ||
        __builtin_add_overflow(*value, fraction * factor / scale, value))
        return false;
    *value /= units[unit].factor;
    return true;
}
