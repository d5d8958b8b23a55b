/* The bytes of a Python object, held so that they can be neither freed nor moved. */
#pragma once

#include "core.h"

enum element_kind {
    ELEMENT_OTHER, /* also one in a foreign byte order */
    ELEMENT_BYTE,  /* of something that has no type, such as a bytearray */
    ELEMENT_SIGNED,
    ELEMENT_UNSIGNED,
    ELEMENT_FLOAT,
    ELEMENT_BFLOAT,
    ELEMENT_COMPLEX,
    ELEMENT_BOOL
};

struct element {
    enum element_kind kind;
    unsigned size;
};

/* Starts as zeros, and must not be moved while it is held. */
struct buffer {
    char *base;
    size_t len;
    bool is_read_only, is_device;
    int dimensions;
    struct element element; /* of a tensor; see buffer_element() */
    struct region *region;  /* see region_use() */

    /* One of these holds it. */
    PyObject *owner;
    struct dl_managed *tensor;
    struct dl_versioned *versioned_tensor;
    Py_buffer view;
};

enum access {
    READS,
    WRITES
};

/* Hold the bytes of a C-contiguous buffer, tensor or device memory. Release it even on failure. */
bool buffer_hold(struct buffer *buffer, PyObject *object, enum access access);
void buffer_release(struct buffer *buffer);

/* Whether buffer_hold() knows this kind of object. */
bool buffer_is_offered_by(PyObject *object);

struct element buffer_element(const struct buffer *buffer);

/* Such as "float32". */
struct element_name {
    char text[24];
} element_name(struct element element);

/* dlpack.c */
bool dlpack_hold(struct buffer *buffer, PyObject *object);
void dlpack_release(struct buffer *buffer);

bool buffer_refuse_strided(void);
