/* Turning the library's structs into dataclasses, as tables of their fields say. */
#pragma once

#include "core.h"

#include <stddef.h>

struct field;
/* Returns a new reference to the value of the field, which lies at @at. */
typedef PyObject *field_reader(const void *at, const struct field *field);

struct field {
    const char *name;
    size_t offset, size;
    field_reader *read;
    const void *detail; /* for the reader */
};

#define NAMED_FIELD(name_, type, member, ...)                                                 \
    {                                                                                         \
        .name = name_, .offset = offsetof(type, member), .size = sizeof(((type *)0)->member), \
        .read = __VA_ARGS__                                                                   \
    }
#define FIELD(type, member, ...) NAMED_FIELD(#member, type, member, __VA_ARGS__)

struct layout {
    const char *class_name;     /* in _ports.py or _info.py */
    const struct field *fields; /* the last has no name */
};

struct name {
    uint32_t number;
    const char *text; /* NULL in the last */
};

field_reader read_number;         /* unsigned, of any size */
field_reader read_number_or_none; /* None for 0 */
field_reader read_int32;
field_reader read_index; /* an int32_t; None for -1 */
field_reader read_bool;
field_reader read_name;  /* a number, with names in detail */
field_reader read_flags; /* the same for bits; a frozenset */
field_reader read_text;
field_reader read_text_or_none; /* None for NULL or "" */
field_reader read_texts;        /* one text, with the characters that divide it in detail */
field_reader read_gid;          /* 16 bytes */
field_reader read_sockaddr;     /* a pointer; only its IP address */
field_reader read_record;       /* a pointer, with a layout in detail; None for NULL */
field_reader read_records; /* the same for the head of a list, whose entries start with `next` */

/* Append @item, which may be NULL after a failure, and give it up. On failure, clear *@list. */
void append_or_clear(PyObject **list, PyObject *item);

/*
 * Copy what @pointer leads to, with read_record or read_records, into plain objects. It runs no
 * Python code, which might call the library and so end the struct's life.
 */
PyObject *copy_out(field_reader *read, const void *pointer, const struct layout *layout);

/* Make the dataclasses of a @copy, and give it up. It may be NULL after a failure. */
PyObject *build_description(PyObject *copy);

/* In describe_ports.c and describe_info.c. */
extern PyMethodDef discovery_functions[], status_functions[];
extern const PyMethodDef context_info_methods[], endpoint_info_methods[], membership_info_methods[];
extern PyGetSetDef context_info_properties[];
