/* This context's own profile. */
#pragma once

#include "connect/service.h"

/* Write this context's profile as @terms narrow it, and return its length. */
size_t vbi_describe(struct vbi_agent *agent, const struct vbi_terms *terms, uint64_t token,
                    bool in_group, uint8_t bytes[VBI_PROFILE_MAX]);
