/* Sets of transports: the setting that names them, and what one end tells another of its own. */
#pragma once

#include "transport/offer.h"

/* The bits of a set. They are on the wire, and unknown ones are ignored. */
enum {
    VBI_HAS_RDMA = 1 << VBI_VERBS,
    VBI_HAS_SHM = 1 << VBI_SHM,
    VBI_HAS_TCP = 1 << VBI_TCP,
    VBI_HAS_ALL = VBI_HAS_RDMA | VBI_HAS_SHM | VBI_HAS_TCP,
    VBI_NO_CARD = 0x80, /* this, and no setting, is why it lacks rdma */
};

extern const char *const vbi_transport_names[VBI_TRANSPORTS];

/* Read "a,b" or "^a,b". NULL gives all. Returns the set, which is never empty. */
int vbi_transports_parse(const char *text);

/* Such as "shm,tcp", in the order of preference. */
const char *vbi_transports_text(unsigned set);
