/*
 * What every file of the extension needs: errors, arguments and the making of types.
 *
 * All state is guarded by the GIL. A function that returns bool or a pointer has set an exception
 * if it gives false or NULL, unless its comment says otherwise.
 */
#pragma once

#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>
#include <verbena.h>

/* The headers of Python 3.12 leave out the reference that 3.11 needs, so these are not used. */
#undef Py_RETURN_NONE
#undef Py_RETURN_TRUE
#undef Py_RETURN_FALSE

#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)

/* errors.c */

/* Raise the verbena.Error for @code. These give NULL. @format is PyUnicode_FromFormat()'s. */
void *fail(int code, const char *id, const char *format, ...);
void *fail_with_text(int code, const char *id, const char *text);

/* Raise this thread's last failure in the library. */
void *fail_as_library(int code);

/* Raise a TypeError: "@wanted, not TYPE". */
void *fail_type(const char *wanted, PyObject *given);

/* Clear a signal handler's exception, and have it raised as if the signal came after this call. */
void postpone_exception(void);

/* Print the exception, which no caller could take. Ctrl-C and sys.exit() are postponed instead. */
void report_aside(PyObject *where);

/* Text from a peer need not be UTF-8. NULL becomes None. */
PyObject *text_or_none(const char *text);

/* arguments.c: converters for "O&". Those that take None then leave their result as it is. */

struct optional {
    uint64_t value;
    bool is_given;
};

int to_u64(PyObject *object, uint64_t *out);
int to_wrapped_u64(PyObject *object, uint64_t *out); /* takes negative numbers too */
int to_optional(PyObject *object, struct optional *out);
int to_option32(PyObject *object, uint32_t *out); /* None, or 1 and more */
int to_option64(PyObject *object, uint64_t *out);
int to_given(PyObject *object, uint32_t *out);      /* None, or VB_GIVEN() of 0 and more */
int to_timeout_ms(PyObject *object, uint32_t *out); /* None, or seconds */
int to_rank(PyObject *object, int *out);

/* Copy a bytes-like @object of at most @room bytes. */
bool copy_bytes(PyObject *object, const char *what, void *to, size_t room, size_t *len);

/* The index of @word in @words, which end with NULL, ignoring letter case; or else -1. */
int find_word(const char *word, const char *const *words);

/* As PyArg_ParseTupleAndKeywords(), with the names in parentheses. */
#define NAMES_(...) ((char *[]){__VA_ARGS__, NULL})
#define PARSE(args, keywords, format, names, ...) \
    PyArg_ParseTupleAndKeywords(args, keywords, format, NAMES_ names, __VA_ARGS__)

/* module.c */

#define WITH_KEYWORDS(function) \
    (PyCFunction)(void (*)(void))(function), METH_VARARGS | METH_KEYWORDS

struct type_spec {
    const char *name; /* with "verbena." */
    const char *doc;
    int size;
    PyTypeObject *base;
    const PyMethodDef *methods[8]; /* tables that end with an empty entry */
    PyType_Slot slots[7];
    bool is_base;
};

/* Make a type that Python code cannot instantiate, and add it to @module. */
PyTypeObject *type_create(PyObject *module, const struct type_spec *spec);

/* The end of each tp_dealloc. */
void object_free(void *object);

/* Call verbena.@module.@name with the arguments that Py_BuildValue() makes of "(...)". */
PyObject *call_python(const char *module, const char *name, const char *format, ...);
