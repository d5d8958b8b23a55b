#include "connect/port_range.h"

#include "base/quantity.h"
#include "base/settings.h"

int vbi_port_range_parse(const char *text, struct vbi_port_range *range)
{
    *range = (struct vbi_port_range){0};
    size_t len = text ? vbi_trim(&text, strlen(text)) : 0;
    if (!text || vbi_is_word(text, len, "auto"))
        return 0;
    len = strcspn(text, "-:");
    const char *rest = text[len] ? text + len + 1 : text;
    uint64_t first, last;
    if (!vbi_quantity_parse(text, len, VBI_UNIT_NONE, &first) ||
        !vbi_quantity_parse(rest, strlen(rest), VBI_UNIT_NONE, &last) || !first || first > last ||
        last > UINT16_MAX)
        return vbi_setting_refuse("VERBENA_TCP_PORTS", text,
                                  "a port from 1 to 65535, or a range such as 7500-7599");
    *range = (struct vbi_port_range){first, last};
    return 0;
}
