/* Option structs and environment variables. */
#ifndef VBI_SETTINGS_H
#define VBI_SETTINGS_H

#include "base/error.h"

/*
 * Copy a caller's option struct, which may be NULL or of an older or newer version, into ours.
 * Fields and flags that this version does not know must be zero. @name is the struct's type.
 */
int vbi_read_options(void *ours, size_t size, const void *theirs, uint32_t known_flags,
                     const char *name);
#define VBI_READ_OPTIONS(ours, theirs, known_flags, type) \
    vbi_read_options(ours, sizeof(type), theirs, known_flags, #type)

/* @option if it is set, or else the variable; NULL if neither has any text. */
const char *vbi_setting(const char *option, const char *variable);

/* Fill *@value from the variable if it is 0, and with @fallback if the variable is unset too. */
int vbi_setting_number(uint32_t *value, const char *variable, uint32_t min, uint32_t max,
                       uint32_t fallback);

/* Fail because a required argument of @call is NULL. */
#define vbi_null_argument(call) vbi_fail(VB_EINVAL, "argument", call " was given a NULL argument")

#endif
