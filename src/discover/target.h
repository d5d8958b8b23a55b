/* What a user writes to name a peer or a listener, and the addresses that it stands for. */
#pragma once

#include "discover/address.h"

/* "host[:port]", "[v6]:port", a bare IPv6 address, "guid:GUID[@port]", or ":port". */
struct vbi_target {
    char host[256]; /* empty for a GUID or a wildcard */
    uint64_t guid;  /* 0 unless the target is one */
    uint16_t port;
};

/* Only a listener may leave out the host, or use port 0. */
int vbi_target_parse(const char *text, bool listening, struct vbi_target *target);

/* Whether the host is a literal address, so that a look-up cannot block. */
bool vbi_target_is_numeric(const struct vbi_target *target);

enum {
    VBI_ADDRESSES_MAX = 32
};

/* Ask the name service. Returns how many distinct addresses it stored, at least one, or a code. */
int vbi_target_lookup(const struct vbi_target *target,
                      union vbi_sockaddr addresses[VBI_ADDRESSES_MAX]);
