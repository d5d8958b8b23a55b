#include "connect/method.h"

#include "base/error.h"
#include "base/quantity.h"

enum {
    FIRST_LISTED = 100
};

const char *const vbi_method_names[VBI_ALL_METHODS] = {"udcm", "rdmacm", "oob", "shm", "tcp"};

static int find_method(const char *text, size_t len)
{
    for (int id = 0; id < VBI_METHODS; id++)
        if (vbi_is_word(text, len, vbi_method_names[id]))
            return id;
    if (vbi_is_word(text, len, "xoob"))
        return VBI_OOB;
    return vbi_fail(
        VB_EINVAL, "methods",
        "'%.*s' is not a connection method; list some of udcm, rdmacm, oob and xoob, or "
        "start the list with ^ to exclude them",
        (int)VBI_MIN(len, 40), text);
}

int vbi_methods_narrow(struct vbi_methods *methods, const char *text, bool has_xrc_queues)
{
    static const char separators[] = ", \t\r\n";
    if (!text)
        return 0;
    const char *at = text + strspn(text, separators);
    bool excludes = *at == '^';
    uint8_t named[VBI_METHODS] = {0}, priority = FIRST_LISTED;
    for (size_t len; *(at += strspn(at, separators)); at += len) {
        at += excludes && *at == '^';
        len = strcspn(at, separators);
        int id = find_method(at, len);
        VBI_TRY(id);
        bool is_xoob = vbi_is_word(at, len, "xoob");
        methods->wants_xrc |= is_xoob && !excludes;
        if (!named[id] && !(is_xoob && excludes && !has_xrc_queues))
            named[id] = priority--;
    }
    bool any_left = false;
    for (int id = 0; id < VBI_METHODS; id++) {
        methods->is_excluded[id] |= excludes == (named[id] != 0);
        if (!excludes)
            methods->listed[id] = named[id];
        any_left |= !methods->is_excluded[id];
    }
    if (any_left)
        return 0;
    return vbi_fail(VB_EINVAL, "methods",
                    "the methods '%.80s' leave none to connect with; allow one that the context "
                    "(VERBENA_METHODS) allows too",
                    text);
}

uint8_t vbi_method_priority(const struct vbi_methods *methods, enum vbi_method_id id, bool in_group,
                            bool has_xrc)
{
    if (methods->is_excluded[id] || methods->listed[id])
        return methods->is_excluded[id] ? 0 : methods->listed[id];
    /* A job starts fastest on udcm. Between strangers the others are better, because the kernel
     * reports the death of a peer through them. Only rdmacm cannot carry XRC. */
    if (id == VBI_UDCM)
        return in_group ? 63 : 20;
    return id == VBI_OOB ? 30 : has_xrc ? 10 : 50;
}
