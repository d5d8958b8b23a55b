/* verbena.Request: an async operation, and then its outcome. */
#pragma once

#include "operation.h"

enum request_state {
    REQUEST_NEW,
    REQUEST_SUBMITTED,   /* in its context's `submitted` */
    REQUEST_AWAITS_PEER, /* in its context's `accepts` */
    REQUEST_ENDED,       /* its status is known, and request_finish() follows */
    REQUEST_DONE
};

struct request {
    PyObject object;
    enum request_state state;
    TAILQ_ENTRY(request) node;
    PyObject *result;
    PyObject *callbacks;
    PyObject *coroutine; /* while it runs as a task of asyncio */

    /* Each wait makes its own exception, since a traceback would lead back to the request. */
    int status;
    char *error_id, *error_text;
    bool may_hide_loss; /* it is a close, whose outcome nobody has asked for */

    struct operation op; /* has a reference to its handle */
};

bool request_init(PyObject *module);

/* Raises CancelledError in a task of asyncio whose cancellation is overdue; see _asyncio.py. */
bool request_may_start(void);

/* Make one whose operation is the caller's to prepare and submit. */
struct request *request_new(const struct operation_spec *spec, PyObject *self);

/* Enter it in one of its context's lists, which takes a reference. */
void request_list(struct request *request, enum request_state state);

/* Take it out. The list's reference becomes the caller's. */
void request_unlist(struct request *request);

/* Unlist it, and record its outcome. This runs no Python code. */
void request_end(struct request *request, int status, const char *id, const char *text);

/* Release its buffers, tell those who wait, and drop the list's reference. */
void request_finish(struct request *request);
