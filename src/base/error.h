/*
 * Failures. The place that knows the cause words it, with the numbers and a cure, and callers pass
 * the code up untouched. The text lives in the failing thread.
 */
#pragma once

#include "base/util.h"

#include <verbena/base.h>

#define VBI_PRINTF(text, first) __attribute__((format(printf, text, first)))
#define VBI_COLD __attribute__((cold))

enum {
    VBI_ERROR_MAX = 2048,
    VBI_SHORT_ERROR_MAX = 128
};

/* A thread's last failure. It is small, since dlopen() has little room for our thread storage. */
struct vbi_last_error {
    const char *id, *text;
    char *long_text; /* on the heap */
    char short_text[VBI_SHORT_ERROR_MAX];
};

/* A saved failure, for later or for another thread. All zeros means none. */
struct vbi_error {
    int code;
    const char *id;
    char *text;
};

VBI_COLD VBI_PRINTF(2, 3) void vbi_set_error(const char *id, const char *format, ...);
VBI_COLD VBI_PRINTF(2, 3) int vbi_set_errno(int err, const char *format, ...);

/*
 * Record a failure and give @code. @id is a literal that docs/errors.md explains. The arguments
 * may include vb_error(), to wrap the previous failure. Macros, so that analysers see the result.
 */
#define vbi_fail(code, id, ...) (vbi_set_error(id, __VA_ARGS__), (code))

/* The same for a failed system call: picks the code and id from @err, and appends its meaning. */
#define vbi_fail_errno(err, ...) vbi_negative(vbi_set_errno(err, __VA_ARGS__))

#define vbi_no_memory() vbi_fail(VB_ELIMIT, "memory", "out of memory")

/* Return the code of @call if it fails. For functions that have nothing to undo at that point. */
#define VBI_TRY(call)        \
    do {                     \
        int tried_ = (call); \
        if (tried_ < 0)      \
            return tried_;   \
    } while (0)

/* The meaning of an errno value, for use in one expression or block. */
#define VBI_STRERROR(err) strerror_r(err, (char[128]){0}, 128)

/* VB_EAGAIN, with a fixed text: it is too frequent to format. */
int vbi_again(void);

static inline int vbi_negative(int code)
{
    return code < 0 ? code : VB_ESYSTEM;
}

/* Save this thread's last failure, in place of what @error held. */
void vbi_error_save(struct vbi_error *error, int code);

/* Make @error this thread's last failure, and give its code. */
int vbi_error_raise(const struct vbi_error *error);

void vbi_error_clear(struct vbi_error *error);

/* Keep this thread's last failure, with its text at the same address, across other work. */
void vbi_error_set_aside(struct vbi_last_error *kept);
void vbi_error_put_back(const struct vbi_last_error *kept);

/* Raise @error if it is set, and clear it. */
int vbi_error_take(struct vbi_error *error);
