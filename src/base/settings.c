#include "base/settings.h"

#include <ctype.h>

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

const char *vbi_setting(const char *option, const char *variable)
{
    const char *text = option && *option ? option : getenv(variable);
    return text && *text ? text : NULL;
}

int vbi_setting_number(uint32_t *value, const char *variable, uint32_t min, uint32_t max,
                       uint32_t fallback)
{
    if (*value && (*value < min || *value > max))
        return vbi_fail(VB_EINVAL, "setting", "the option for %s must be from %u to %u, not %u",
                        variable, min, max, *value);
    if (*value)
        return 0;
    const char *text = vbi_setting(NULL, variable);
    if (!text) {
        *value = fallback;
        return 0;
    }
    char *end;
    errno = 0;
    unsigned long long number = strtoull(text, &end, 10);
    if (!isdigit((unsigned char)*text) || *end || errno || number < min || number > max)
        return vbi_fail(VB_EINVAL, "setting",
                        "%s must be a whole number from %u to %u, not '%.40s'", variable, min, max,
                        text);
    *value = (uint32_t)number;
    return 0;
}

const char *vb_version(void)
{
    return VBI_VERSION;
}
