/* Option structs, environment variables and the library's version. */
#pragma once

#include "base/error.h"
#include "base/quantity.h"

/* The last field that each option struct had in its first release. No program has a shorter one. */
#define VBI_FIRST_END_vb_op timeout_ms
#define VBI_FIRST_END_vb_options stripe_bytes
#define VBI_FIRST_END_vb_ep_options backlog
#define VBI_FIRST_END_vb_group_options depth
#define VBI_FIRST_END_vb_mem_options flags
#define VBI_FIRST_END_vb_multicast_options depth
#define VBI_FIRST_END_vb_resolve_options reserved
#define VBI_FIRST_END_vb_status_options timeout_ms

struct vbi_options_type {
    const char *name;
    uint32_t size, first_size, alignment;
};

/*
 * Copy a caller's option struct, which may be NULL or of an older or newer release, into ours.
 * Fields and flags that this release does not know must be zero.
 */
int vbi_read_options(void *ours, const void *theirs, uint32_t known_flags,
                     const struct vbi_options_type *type);
#define VBI_READ_OPTIONS(ours, theirs, known_flags, type)                                     \
    __extension__({                                                                           \
        static const struct vbi_options_type type_ = {                                        \
            #type, sizeof(type),                                                              \
            offsetof(type, VBI_FIRST_END_##type) + sizeof(((type *)0)->VBI_FIRST_END_##type), \
            _Alignof(type)};                                                                  \
        vbi_read_options(ours, theirs, known_flags, &type_);                                  \
    })

/* @option if it is set, or else the variable; NULL if neither has any text. */
const char *vbi_setting(const char *option, const char *variable);

/* Fill *@value from the variable if it is 0, and with @fallback if the variable is unset too. */
int vbi_setting_number(uint32_t *value, const char *variable, uint32_t min, uint32_t max,
                       uint32_t fallback);

/* The same for a size or a time, which may have a suffix. The numbers are in @unit. */
int vbi_setting_quantity(uint32_t *value, const char *variable, enum vbi_unit unit, uint32_t min,
                         uint32_t max, uint32_t fallback);

/* The variable; NULL if it has no text, or says "auto". */
const char *vbi_setting_unless_auto(const char *variable);

/* 1 for on, yes, true or 1; 0 for their opposites; otherwise -1. */
int vbi_switch_parse(const char *text);

/* Fill *@option from the variable if it is 0. Then it is 1 for on, VB_GIVEN(0) for off, or 0. */
int vbi_setting_switch(uint32_t *option, const char *variable);

/* Fail because the variable holds @text, which is not what is @expected. */
int vbi_setting_refuse(const char *variable, const char *text, const char *expected);

/* Fail because a required argument of @call is NULL. */
#define vbi_null_argument(call) vbi_fail(VB_EINVAL, "argument", call " was given a NULL argument")
