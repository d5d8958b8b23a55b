/*
 * A method that blocks, and its twin that returns a Request. One spec describes both:
 *
 *   prepare   with the GIL: parses the arguments, and holds the buffers
 *   submit    without it: makes the library's call
 *   result    with it, once that has succeeded
 */
#pragma once

#include "buffer.h"
#include "context.h"
#include "memory.h"

struct operation;

struct operation_spec {
    bool (*prepare)(struct operation *op, PyObject *args, PyObject *keywords);
    int (*submit)(struct operation *op);
    PyObject *(*result)(struct operation *op); /* NULL if that is None */
    int (*cancel)(struct operation *op);       /* without the GIL; NULL if it cannot be */
    /* Replaces `submit` and `result` in the blocking method. */
    PyObject *(*run)(struct operation *op);
};

struct operation {
    const struct operation_spec *spec;
    struct handle *handle;
    struct handle *made; /* a reference to the endpoint that it connects or accepts */
    vb_op options;
    struct buffer data, out;
    struct buffer *more; /* from calloc() */
    size_t more_count;
    void *scratch;        /* from malloc(), and needed only by `submit` */
    size_t scratch_bytes; /* if it is from operation_make_scratch() */
    size_t count;
    int rank; /* of the peer or the root */
    int type, reduction;
    uint64_t offset, operand, desired;

    /* The outcome. */
    void *message; /* of VB_ALLOC */
    vb_envelope envelope;
    vb_source source;
    uint64_t value;

    struct key key; /* last, and not cleared */
};

static inline bool operation_is_async(const struct operation *op)
{
    return op->options.flags & VB_ASYNC;
}

/* The library is quickest with no options. */
static inline const vb_op *operation_options(const struct operation *op)
{
    return op->options.flags || op->options.mem || op->options.timeout_ms ? &op->options : NULL;
}

void operation_init(struct operation *op, const struct operation_spec *spec, PyObject *self);
void operation_release(struct operation *op);

/* Give @op uncleared scratch memory, or NULL. The second call ends `scratch` of any origin. */
void *operation_make_scratch(struct operation *op, size_t bytes);
void operation_free_scratch(struct operation *op);

/* Hold @object as @buffer, which is one of @op's. The longest buffer's region goes in the options.
 */
bool operation_hold(struct operation *op, struct buffer *buffer, PyObject *object,
                    enum access access);

PyObject *operation_run(const struct operation_spec *spec, PyObject *self, PyObject *args,
                        PyObject *keywords);

/*
 * The same as a METH_FASTCALL method. The usual call, whose only argument is a buffer that is read
 * or written, then needs neither a tuple nor `prepare`.
 */
PyObject *operation_run_fast(const struct operation_spec *spec, enum access access, PyObject *self,
                             PyObject *const *args, Py_ssize_t count, PyObject *names);

/* In request.c. */
PyObject *operation_start(const struct operation_spec *spec, PyObject *self, PyObject *args,
                          PyObject *keywords);

/* Results and cancelling that several specs share. */
PyObject *operation_value(struct operation *op);
int operation_cancel_on_endpoint(struct operation *op);

/* The last two arguments of PARSE() for "timeout". */
#define TIMEOUT(op) to_timeout_ms, &(op)->options.timeout_ms

#define SPEC_AND_ASYNC_(name, ...)                                                    \
    static const struct operation_spec name##_spec = {__VA_ARGS__};                   \
    static PyObject *name##_async(PyObject *self, PyObject *args, PyObject *keywords) \
    {                                                                                 \
        return operation_start(&name##_spec, self, args, keywords);                   \
    }

/* Define the functions of both methods, and the spec from the remaining arguments. */
#define OPERATION(name, ...)                                                             \
    SPEC_AND_ASYNC_(name, __VA_ARGS__)                                                   \
    enum {                                                                               \
        name##_convention = METH_VARARGS | METH_KEYWORDS                                 \
    };                                                                                   \
    static PyObject *name##_blocking(PyObject *self, PyObject *args, PyObject *keywords) \
    {                                                                                    \
        return operation_run(&name##_spec, self, args, keywords);                        \
    }

/* The same, with operation_run_fast(). */
#define FAST_OPERATION(name, access, ...)                                                     \
    SPEC_AND_ASYNC_(name, __VA_ARGS__)                                                        \
    enum {                                                                                    \
        name##_convention = METH_FASTCALL | METH_KEYWORDS                                     \
    };                                                                                        \
    static PyObject *name##_blocking(PyObject *self, PyObject *const *args, Py_ssize_t count, \
                                     PyObject *names)                                         \
    {                                                                                         \
        return operation_run_fast(&name##_spec, access, self, args, count, names);            \
    }

/* Their entries in a table of methods. @positional and @named start with ", " unless empty. */
#define METHODS_(method, name, positional, named, async_named, doc)                  \
    {method, (PyCFunction)(void (*)(void))name##_blocking, name##_convention,        \
     method "($self, /" positional ", *" named ", timeout=None)\n--\n\n" doc},       \
    {                                                                                \
        method "_async", WITH_KEYWORDS(name##_async),                                \
            method "_async($self, /" positional async_named ")\n--\n\nStart " method \
                   "(), and return a Request for its result."                        \
    }
#define METHODS(method, name, positional, doc) METHODS_(method, name, positional, "", "", doc)
#define METHODS_WITH(method, name, positional, named, doc) \
    METHODS_(method, name, positional, named, ", *" named, doc)
