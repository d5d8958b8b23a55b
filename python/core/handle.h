/*
 * Objects that wrap a handle of the library's, and the calls that use them without the GIL.
 *
 * The library allows no call to begin on what is being closed. So a handle counts the calls that
 * use it or its children, and closing first stops those and waits for them. A blocked call looks at
 * its handle, and at Python's signals, from the function that vb_interrupt_when() is given.
 */
#pragma once

#include "core.h"

struct call;
struct context;
struct handle;

struct handle_kind {
    const char *noun;
    /*
     * Closes `raw`, using call_begin_closing(). @how is the kind's own; 0 is the usual way. NULL if
     * `raw` belongs to the parent.
     */
    bool (*close)(struct handle *handle, int how);
    int how_if_dropped;
};

enum handle_state {
    HANDLE_OPEN,
    HANDLE_CLOSING,
    HANDLE_CLOSED,
    HANDLE_FORKED /* it stays the parent process's */
};

struct handle {
    PyObject object;
    void *raw;
    struct handle *parent;   /* a reference; closing that closes this too */
    struct context *context; /* the last of its parents, or itself */
    const struct handle_kind *kind;
    PyObject *weak_references;
    unsigned users;
    enum handle_state state;
    const struct call *closes_after; /* the call during which a signal handler closed it */
    int how;                         /* and how it was to close */
};

/* A call of the library's. These nest where a signal handler makes one. */
struct call {
    struct handle *handle;
    struct call *outer;
    PyThreadState *thread;
    bool is_closing;
    bool returns_for_signals; /* its caller sees to them */
    bool has_raised;          /* a signal handler has, and the exception is set */
};

extern PyTypeObject *handle_type;
bool handle_init(PyObject *module);

/* Make an object of @type, which starts with a handle. Its `raw` is NULL. */
void *handle_new(PyTypeObject *type, const struct handle_kind *kind, struct handle *parent);

/* This sets no exception. */
bool handle_is_open(const struct handle *handle);
bool handle_check(const struct handle *handle);
bool handle_close(struct handle *handle, int how);

/* The tp_dealloc of handles, and its first step. */
void handle_dealloc(PyObject *self);
void handle_drop(struct handle *handle);

/* Whether this thread is in a call that uses @handle, as a signal handler may be. */
bool handle_is_used_by_this_thread(const struct handle *handle);

/* Release the GIL, unless @handle is closed. Python may not be used until call_end(). */
bool call_begin(struct call *call, struct handle *handle);
void call_begin_closing(struct call *call, struct handle *handle);

/* Take the GIL again, and raise if @rc, the library's result, is negative. */
bool call_end(struct call *call, int rc);

/* For vb_interrupt_when(). */
int call_should_stop(void *unused);

/* The interpreter is exiting. Calls of other threads then end those threads silently. */
void calls_begin_exit(void);

/* Raises SystemExit if so, and returns whether it has. */
bool calls_end_thread(void);
