#include "connect/transports.h"

#include "base/error.h"
#include "base/quantity.h"

const char *const vbi_transport_names[VBI_TRANSPORTS] = {
    [VBI_VERBS] = "rdma", [VBI_SHM] = "shm", [VBI_TCP] = "tcp"};

/* Returns the set that one word names. */
static int read_word(const char *text, size_t len)
{
    for (int id = 0; id < VBI_TRANSPORTS; id++)
        if (vbi_is_word(text, len, vbi_transport_names[id]))
            return 1 << id;
    if (vbi_is_word(text, len, "all") || vbi_is_word(text, len, "auto"))
        return VBI_HAS_ALL;
    return vbi_fail(VB_EINVAL, "transports",
                    "'%.*s' is not a transport; in VERBENA_TRANSPORTS list some of shm, rdma and "
                    "tcp, or start the list with ^ to leave them out",
                    (int)VBI_MIN(len, 40), text);
}

int vbi_transports_parse(const char *text)
{
    static const char separators[] = ", \t\r\n";
    if (!text)
        return VBI_HAS_ALL;
    const char *at = text + strspn(text, separators);
    bool excludes = *at == '^';
    int named = 0;
    for (size_t len; *(at += strspn(at, separators)); at += len) {
        at += excludes && *at == '^';
        if (!(len = strcspn(at, separators)))
            continue;
        int set = read_word(at, len);
        VBI_TRY(set);
        named |= set;
    }
    if (named && !(excludes && named == VBI_HAS_ALL))
        return excludes ? VBI_HAS_ALL & ~named : named;
    return vbi_fail(VB_EINVAL, "transports",
                    "'%.80s' %s no transport; in VERBENA_TRANSPORTS list some of shm, rdma and "
                    "tcp, or unset it to have all",
                    text, named ? "leaves" : "names");
}

const char *vbi_transports_text(unsigned set)
{
    static const char *const texts[VBI_HAS_ALL + 1] = {
        [0] = "none",
        [VBI_HAS_SHM] = "shm",
        [VBI_HAS_RDMA] = "rdma",
        [VBI_HAS_TCP] = "tcp",
        [VBI_HAS_SHM | VBI_HAS_RDMA] = "shm,rdma",
        [VBI_HAS_SHM | VBI_HAS_TCP] = "shm,tcp",
        [VBI_HAS_RDMA | VBI_HAS_TCP] = "rdma,tcp",
        [VBI_HAS_ALL] = "shm,rdma,tcp",
    };
    return texts[set & VBI_HAS_ALL];
}
