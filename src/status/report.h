/*
 * The report of one context, as it travels to whoever asks: a series of records.
 *
 *   kind (1)  length (2)  fields
 *
 * A head comes first and an end last. Rails follow their endpoint, and calls all the endpoints.
 * Readers skip kinds and trailing fields that they do not know, so later releases may add both.
 */
#pragma once

#include "discover/arena.h"

#include <verbena/status.h>

/* Enough for 100,000 endpoints with several rails each. */
#define VBI_REPORT_MAX (64 * VBI_MIB)
#define VBI_SETTINGS_TEXT_MAX 2048

/* A report that is being written. All zeros is empty, and the caller frees `bytes`. */
struct vbi_report {
    uint8_t *bytes;
    size_t len, capacity;
    bool has_failed; /* for lack of memory, or at VBI_REPORT_MAX */
};

/* @is_partial: the data path could not be looked at. */
void vbi_report_begin(struct vbi_report *report, uint32_t context, const char *settings,
                      bool is_partial);
void vbi_report_add_endpoint(struct vbi_report *report, const vb_ep_info *info);
void vbi_report_add_call(struct vbi_report *report, const vb_blocked_call *call, uint64_t ep_id);
void vbi_report_end(struct vbi_report *report);

/* What vb_status_free() frees. */
struct vbi_status {
    vb_status public;
    struct vbi_arena arena;
};

/* An entry with only what describes the process; NULL if memory ran out. */
struct vbi_status *vbi_status_create(pid_t pid, uid_t uid, const char *program);

/* Fill in @status from bytes that nobody vouches for. After a failure it is as it was. */
int vbi_report_read(const void *bytes, size_t len, struct vbi_status *status);

/* Make this thread's last failure the problem of @status. */
void vbi_status_fail(struct vbi_status *status, int code);
