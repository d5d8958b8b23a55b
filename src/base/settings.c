#include "base/settings.h"

#include <verbena/context.h>

enum {
    OPTIONS_MAX_BYTES = 4096
};

int vbi_read_options(void *ours, const void *theirs, uint32_t known_flags,
                     const struct vbi_options_type *type)
{
    const char *name = type->name;
    size_t size = type->size;
    memset(ours, 0, size);
    if (!theirs)
        return 0;
    struct {
        uint32_t size, flags;
    } head;
    memcpy(&head, theirs, sizeof head);
    if (head.size < type->first_size || head.size > OPTIONS_MAX_BYTES ||
        head.size & (type->alignment - 1))
        return vbi_fail(
            VB_EINVAL, "options",
            "the size field of %s is %u, which is not that struct's size in any release; "
            "set it to sizeof(%s), or leave it to the struct's macro",
            name, head.size, name);
    if (head.flags & ~known_flags)
        return vbi_fail(VB_EINVAL, "options", "this call does not take the flags 0x%x in %s",
                        head.flags & ~known_flags, name);
    for (size_t i = size; i < head.size; i++)
        if (((const uint8_t *)theirs)[i])
            return vbi_fail(
                VB_EINVAL, "options",
                "%s has a size of %u and sets a field, at byte %zu, that Verbena %s does not know; "
                "see that the size is sizeof(%s), and then upgrade the library or leave the field "
                "zero",
                name, head.size, i, vb_version(), name);
    memcpy(ours, theirs, VBI_MIN(size, head.size));
    return 0;
}

static bool is_blank(const char *text)
{
    return !text || !vbi_trim(&text, strlen(text));
}

const char *vbi_setting(const char *option, const char *variable)
{
    const char *text = is_blank(option) ? getenv(variable) : option;
    return is_blank(text) ? NULL : text;
}

int vbi_setting_refuse(const char *variable, const char *text, const char *expected)
{
    size_t len = vbi_trim(&text, strlen(text));
    return vbi_fail(VB_EINVAL, "setting", "%s must be %s, not '%.*s'", variable, expected,
                    (int)VBI_MIN(len, 40), text);
}

int vbi_setting_quantity(uint32_t *value, const char *variable, enum vbi_unit unit, uint32_t min,
                         uint32_t max, uint32_t fallback)
{
    static const char *const with_unit[] = {
        [VBI_UNIT_NONE] = "",
        [VBI_UNIT_BYTES] = " bytes, or such a size with a unit, as in 64K or 1MiB",
        [VBI_UNIT_NS] = " nanoseconds, or such a time with a unit, as in 50us",
        [VBI_UNIT_US] = " microseconds, or such a time with a unit, as in 50us or 1ms",
        [VBI_UNIT_MS] = " milliseconds, or such a time with a unit, as in 500ms or 10s"};
    if (*value && (*value < min || *value > max))
        return vbi_fail(VB_EINVAL, "setting", "the option for %s must be from %u to %u, not %u",
                        variable, min, max, *value);
    if (*value)
        return 0;
    const char *text = vbi_setting(NULL, variable);
    uint64_t number = fallback;
    if (text &&
        (!vbi_quantity_parse(text, strlen(text), unit, &number) || number < min || number > max)) {
        char expected[160];
        snprintf(expected, sizeof expected, "a whole number from %u to %u%s", min, max,
                 with_unit[unit]);
        return vbi_setting_refuse(variable, text, expected);
    }
    *value = (uint32_t)number;
    return 0;
}

int vbi_setting_number(uint32_t *value, const char *variable, uint32_t min, uint32_t max,
                       uint32_t fallback)
{
    return vbi_setting_quantity(value, variable, VBI_UNIT_NONE, min, max, fallback);
}

const char *vbi_setting_unless_auto(const char *variable)
{
    const char *text = vbi_setting(NULL, variable);
    size_t len = text ? vbi_trim(&text, strlen(text)) : 0;
    return text && !vbi_is_word(text, len, "auto") ? text : NULL;
}

int vbi_switch_parse(const char *text)
{
    static const char *const words[] = {"0",   "1", "off", "on",    "no",
                                        "yes", "n", "y",   "false", "true"};
    size_t len = vbi_trim(&text, strlen(text));
    for (int i = 0; i < (int)VBI_COUNT(words); i++)
        if (vbi_is_word(text, len, words[i]))
            return i % 2;
    return -1;
}

int vbi_setting_switch(uint32_t *option, const char *variable)
{
    if (*option == VB_GIVEN(1))
        *option = 1;
    if (*option > 1 && *option != VB_GIVEN(0))
        return vbi_fail(VB_EINVAL, "setting", "the option for %s must be 1 or VB_GIVEN(0), not %u",
                        variable, *option & ~VB_GIVEN(0));
    const char *text = *option ? NULL : vbi_setting_unless_auto(variable);
    if (!text)
        return 0;
    int is_on = vbi_switch_parse(text);
    if (is_on < 0)
        return vbi_setting_refuse(variable, text, "on, off or auto (also yes or no, 1 or 0)");
    *option = is_on ? 1 : VB_GIVEN(0);
    return 0;
}

const char *vb_version(void)
{
    return VBI_VERSION;
}
