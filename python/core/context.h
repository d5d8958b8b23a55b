/* verbena.Context, and what each kind of handle adds to it. */
#pragma once

#include "handle.h"

struct domain;
struct request;
struct waiter;

TAILQ_HEAD(requests, request);

struct context {
    struct handle handle;
    struct domain *domain;
    LIST_ENTRY(context) node;

    /* See events.h. */
    struct requests submitted; /* references to those whose event is yet to come */
    struct requests accepts;   /* and to those that wait for a peer to connect */
    TAILQ_HEAD(, waiter) waiters;
    struct waiter *poller;
    PyThreadState *armed_by; /* whose event loop may be asleep */
    int rearm_fd;

    /* The first failed close of an endpoint that nobody has heard of. Closing this raises it. */
    struct {
        int status;
        char *id, *text;
    } loss;
};

/* A coroutine cannot block until there is room, so only a runaway program should meet this. */
#define DEFAULT_DEPTH (1u << 20)

bool context_init(PyObject *module);

/* This runs no Python code. */
void context_note_loss(struct context *context, int status, const char *id, const char *text);

/* An open context of @domain, or NULL with no exception. */
struct context *context_of_domain(const struct domain *domain);
