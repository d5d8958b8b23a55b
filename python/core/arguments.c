/* Converting arguments. No number is ever truncated. */
#include "core.h"

#include <math.h>
#include <strings.h>

static bool in_range(PyObject *object, uint64_t least, uint64_t most, uint64_t *out)
{
    PyObject *number = PyNumber_Index(object);
    if (!number)
        return false;
    *out = PyLong_AsUnsignedLongLong(number);
    Py_DECREF(number);
    if (*out >= least && *out <= most && (*out != UINT64_MAX || !PyErr_Occurred()))
        return true;
    PyErr_Clear();
    return fail(VB_EINVAL, "argument", "%R is out of range; this argument takes %llu to %llu",
                object, (unsigned long long)least, (unsigned long long)most);
}

int to_u64(PyObject *object, uint64_t *out)
{
    return in_range(object, 0, UINT64_MAX, out);
}

int to_wrapped_u64(PyObject *object, uint64_t *out)
{
    int overflow;
    *out = PyLong_AsLongLongAndOverflow(object, &overflow);
    if (overflow < 0)
        return !!fail(VB_EINVAL, "argument", "%R does not fit in 64 bits", object);
    return overflow ? to_u64(object, out) : !PyErr_Occurred();
}

int to_optional(PyObject *object, struct optional *out)
{
    out->is_given = object != Py_None;
    return !out->is_given || to_u64(object, &out->value);
}

/* The library would take 0 for the default. */
int to_option32(PyObject *object, uint32_t *out)
{
    uint64_t value = *out;
    if (object != Py_None && !in_range(object, 1, UINT32_MAX, &value))
        return false;
    *out = value;
    return true;
}

int to_option64(PyObject *object, uint64_t *out)
{
    return object == Py_None || in_range(object, 1, UINT64_MAX, out);
}

int to_given(PyObject *object, uint32_t *out)
{
    uint64_t value;
    if (object == Py_None)
        return true;
    if (!in_range(object, 0, INT32_MAX, &value))
        return false;
    *out = VB_GIVEN(value);
    return true;
}

int to_timeout_ms(PyObject *object, uint32_t *out)
{
    if (object == Py_None)
        return true;
    double seconds = PyFloat_AsDouble(object);
    if (PyErr_Occurred())
        return false;
    if (isnan(seconds) || seconds < 0)
        return !!fail(VB_EINVAL, "argument", "a timeout is 0 or more seconds, or None; not %R",
                      object);
    double ms = seconds * 1000;
    *out = ms >= UINT32_MAX ? UINT32_MAX : ms <= 1 ? 1 : (uint32_t)(ms + 0.999);
    return true;
}

int to_rank(PyObject *object, int *out)
{
    uint64_t value;
    if (!in_range(object, 0, VB_RANKS_MAX - 1, &value))
        return false;
    *out = (int)value;
    return true;
}

bool copy_bytes(PyObject *object, const char *what, void *to, size_t room, size_t *len)
{
    Py_buffer view;
    if (PyObject_GetBuffer(object, &view, PyBUF_SIMPLE) < 0)
        return false;
    *len = view.len;
    if (*len && *len <= room)
        memcpy(to, view.buf, *len);
    PyBuffer_Release(&view);
    return *len <= room ||
           fail(VB_EINVAL, "argument", "%s has at most %zu bytes, not %zu", what, room, *len);
}

int find_word(const char *word, const char *const *words)
{
    for (int i = 0; words[i]; i++)
        if (strcasecmp(word, words[i]) == 0)
            return i;
    return -1;
}
