/* A profile on the wire. It travels over TCP, PMIx or the rendezvous. */
#pragma once

#include "connect/message.h"
#include "connect/method.h"

enum {
    VBI_PROFILE_MAX = 3200 /* bytes */
};

_Static_assert((int)VBI_PROFILE_METHODS == VBI_METHODS, "a port has a priority for each method");

/* Returns the length. The last addresses are left out if they do not fit. */
size_t vbi_profile_write(const struct vbi_profile *profile, uint8_t bytes[VBI_PROFILE_MAX]);
int vbi_profile_read(const uint8_t *bytes, size_t len, struct vbi_profile *profile);
