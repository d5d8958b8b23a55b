/* Verbena: a view inside a running program, this one or another. Include <verbena.h>. */
#ifndef VERBENA_STATUS_H
#define VERBENA_STATUS_H

#include <verbena/endpoint.h>

/* A call that is blocked. */
typedef struct vb_blocked_call {
    const struct vb_blocked_call *next;
    const char *name;     /* such as "vb_recv()" */
    const vb_ep_info *ep; /* whose peer it waits for; NULL if there is no single one */
    const char *reason;   /* one stable word, such as "no-message" or "no-credits" */
    const char *text;     /* the same for people */
    uint64_t waited_ns;
    int32_t thread_id; /* as gettid() gives it to that thread */
} vb_blocked_call;

/*
 * One context at one moment. Every text in it is printable ASCII. Its endpoints have no notes,
 * private data or peer GUIDs.
 *
 * If its status is VB_EBUSY, a thread stayed inside the library for too long. There are then no
 * calls, and the endpoints have only a peer, rank, transport, method, state and connect_retries.
 * With any other failure there is only what describes the process, and the context's number.
 */
typedef struct vb_status {
    const struct vb_status *next;
    int32_t pid;
    uint32_t uid;
    const char *program; /* its name, as ps shows it */
    int32_t status;      /* 0, or why the rest is incomplete */
    uint32_t context;    /* counts the contexts that the process has opened, from 1 */
    const char *problem; /* what the status means; NULL if that is 0 */
    uint64_t unix_ns;    /* the moment, since 1970 */
    const vb_ep_info *const *endpoints; /* oldest first */
    uint64_t endpoint_count;
    const vb_blocked_call *calls;
    /*
     * The names of the VERBENA_ variables that had a value when the context was opened, with spaces
     * between them. NULL if it gave no answer.
     */
    const char *settings;
} vb_status;

/* Options of vb_status_query(). */
typedef struct vb_status_options {
    uint32_t size;
    uint32_t flags;      /* none yet */
    int32_t pid;         /* the one process to ask; by default all that would answer */
    uint32_t timeout_ms; /* for all the answers together; 3,000 */
} vb_status_options;
#define VB_STATUS_OPTIONS(...) VB_MAKE_(vb_status_options, __VA_ARGS__)

/**
 * Describe the endpoints of @ctx and the calls that are blocked in it. Free @status with
 * vb_status_free().
 *
 * For one endpoint, vb_ep_query() gives the same counters. Since 1.1.
 */
VB_API int vb_ctx_status(vb_ctx *ctx, const vb_status **status);

/**
 * Ask running programs of this host what vb_ctx_status() would tell them. It needs no context.
 *
 * A program answers its own user and root, whatever its threads are doing. The result is a list
 * with an entry for each context, in the order of process ids, and is NULL if there is none. One
 * that does not answer, as when it is stopped, has an entry that says so. Free the list with
 * vb_status_free().
 *
 * It takes at most 1,024 contexts and 16 MiB of answers from each user, or with a pid 64 MiB. An
 * answer past that has an entry with VB_ELIMIT, as has the first context that is left out.
 *
 * Returns 0 or a negative code. For the pid in @options, VB_EUNREACH means that there is no such
 * process or that it has no context, and VB_EACCESS that it is another user's. Since 1.1.
 */
VB_API int vb_status_query(const vb_status_options *options, const vb_status **list);

/**
 * Free a list of statuses and all that it points to. NULL does nothing. Since 1.1.
 */
VB_API void vb_status_free(const vb_status *list);

#endif
